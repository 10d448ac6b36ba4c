"""How unlike the images that a model was fitted to a new image is."""

from typing import Any, Self

import torch
from torch import Tensor, nn

_FAMILIAR_SHARE = 0.98


class Familiarity(nn.Module):
    """Scores an embedding from 0 to 1 by its distance from the mean of the known ones.

    One known image in fifty scores over a half.
    """

    mean: Tensor
    radius: Tensor

    def __init__(self, size: int):
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("radius", torch.ones(()))

    @classmethod
    def fit(cls, known: Tensor) -> Self:
        fitted = cls(known.shape[1])
        fitted.mean.copy_(known.mean(0))
        fitted.radius.copy_((known - fitted.mean).norm(dim=1).quantile(_FAMILIAR_SHARE) + 1e-6)
        return fitted

    def forward(self, embeddings: Tensor) -> Tensor:
        odds: Tensor = ((embeddings - self.mean).norm(dim=1) / self.radius) ** 4
        return odds / (1 + odds)

    def describe(self) -> dict[str, Any]:
        return {"size": len(self.mean)}
