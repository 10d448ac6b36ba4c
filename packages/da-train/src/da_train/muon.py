"""Muon (Jordan et al., 2024) for convolutions: momentum, with the update orthogonalised.

`torch.optim.Muon` takes only matrices, and always computes in bfloat16, which is slow on CPUs
without it and would make float32 runs depend on the number of processes.
"""

from typing import Any

import torch
from torch import Tensor

# The odd quintic whose iteration drives all singular values towards one.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ITERATIONS = 3


class Muon(torch.optim.Optimizer):
    def __init__(
        self, groups: list[dict[str, Any]], momentum: float, weight_decay: float, dtype: torch.dtype
    ):
        super().__init__(groups, {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                state = self.state[kernel]
                if not state:
                    state["momentum"] = torch.zeros_like(kernel)
                state["momentum"].lerp_(kernel.grad, 1 - group["momentum"])
                # In this order a channels-last kernel is a matrix without a copy.
                ahead = kernel.grad.lerp(state["momentum"], group["momentum"]).permute(0, 2, 3, 1)
                update = _orthogonalised(ahead.flatten(1).to(self.dtype)).reshape(ahead.shape)
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.permute(0, 3, 1, 2), alpha=group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        higher_terms = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, higher_terms, matrix, beta=_LINEAR)
    return matrix
