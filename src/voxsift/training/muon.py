"""Muon: momentum, orthogonalised by Newton-Schulz steps. PyTorch's own needs bfloat16, slow on most CPUs."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: Tensor, weight_decay: float, bfloat16: bool) -> None:
        alike: dict[torch.Size, list[Tensor]] = {}
        for matrix in matrices:
            alike.setdefault(matrix.shape, []).append(matrix)
        super().__init__([{"params": group} for group in alike.values()], {"lr": lr, "weight_decay": weight_decay})
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if not (matrices := [matrix for matrix in group["params"] if matrix.grad is not None]):
                continue
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradients))
            x = gradients.lerp(momentum.lerp_(gradients, 0.05), 0.95)
            tallness = max(1.0, x.shape[1] / x.shape[2])
            x = ((x.mT if tallness > 1 else x) / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self._dtype)
            for _ in range(5):
                gram = x @ x.mT
                x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            changes = group["weight_decay"] * torch.stack(matrices) + tallness**0.5 * (x.mT if tallness > 1 else x)
            for matrix, change in zip(matrices, group["lr"] * changes, strict=True):
                matrix.sub_(change)
