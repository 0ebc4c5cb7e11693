"""Muon: momentum, orthogonalised by Newton-Schulz steps. PyTorch's own needs bfloat16, slow on most CPUs."""

from collections.abc import Iterable
from typing import Any

import torch


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[torch.Tensor], lr: float, weight_decay: float, bfloat16: bool) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                x = matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.05), 0.95)
                tallness = max(1.0, x.shape[0] / x.shape[1])
                x = ((x.T if tallness > 1 else x) / (x.norm() + 1e-12)).to(self._dtype)
                for _ in range(5):
                    gram = x @ x.T
                    x = x.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(x.T if tallness > 1 else x, alpha=group["lr"] * tallness**0.5)
