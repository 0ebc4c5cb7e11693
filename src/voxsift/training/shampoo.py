"""Shampoo, in the form of Lin et al. 2025 that minimises the Kullback-Leibler divergence.

The covariance of a matrix's gradient G is modelled as the Kronecker product of A, for its rows, and B, for its columns:

    A = mean(G B^-1 G^T) / columns      B = mean(G^T A^-1 G) / rows      update = A^-1/2 momentum B^-1/2

The update is scaled so that each row has unit norm on average.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _FORGETTING = 0.95, 0.01


class Shampoo(torch.optim.Optimizer):
    """`step` follows the eigenvalues of A and B. Their eigenvectors change only with `refresh`."""

    def __init__(self, matrices: Iterable[Tensor], lr: Tensor, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            if (gradient := matrix.grad) is None:
                continue
            if not (state := self.state[matrix]):
                state.update(_start(gradient))
            covariances, bases, values = state["covariances"], state["bases"], state["values"]
            share = state["count"].add_(1).reciprocal().clamp_(min=_FORGETTING)
            roots = [_inverse_root(x) for x in values]
            for own, other, turned in ((0, 1, gradient), (1, 0, gradient.T)):
                whitened = turned @ bases[other] * (roots[other] / len(roots[other]) ** 0.5)
                covariances[own].lerp_(whitened @ whitened.T, share)
                values[own].lerp_((bases[own].T @ whitened).square().sum(dim=1), share)
            ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            left, right = bases
            update = left @ (left.T @ ahead @ right * torch.outer(*map(_inverse_root, values))) @ right.T
            update *= len(matrix) ** 0.5 / (update.norm() + 1e-20)
            matrix.sub_(group["lr"] * (update + group["weight_decay"] * matrix))

    def refresh(self) -> None:
        """Apart from `step`, because it is slow and a GPU cannot replay it."""
        for state in self.state.values():
            for covariance, basis, values in zip(state["covariances"], state["bases"], state["values"], strict=True):
                eigenvalues, eigenvectors = torch.linalg.eigh(covariance.double())
                values.copy_(eigenvalues.clamp_(min=0))
                basis.copy_(eigenvectors)


def _start(gradient: Tensor) -> dict[str, Any]:
    """A and B must start at the right scale, or the first gradient would outweigh hundreds of later ones."""
    bases = [torch.eye(size, device=gradient.device) for size in gradient.shape]
    scale = gradient.square().mean().sqrt() + 1e-5
    return {
        "count": gradient.new_ones(()),
        "momentum": torch.zeros_like(gradient),
        "covariances": [scale * basis for basis in bases],
        "bases": bases,
        "values": [scale * basis.diag() for basis in bases],
    }


def _inverse_root(values: Tensor) -> Tensor:
    return (values + 1e-6 * values.max() + 1e-12).rsqrt()
