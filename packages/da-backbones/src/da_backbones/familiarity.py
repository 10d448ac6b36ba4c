"""How unlike the images that a model was fitted to a new image is."""

from typing import Any, Self

import torch
from torch import Tensor, nn

_FAMILIAR_SHARE, _MOST_DIRECTIONS = 0.98, 32


class Familiarity(nn.Module):
    """Scores an embedding from 0 to 1 by its distance from the subspace of the known ones.

    One known image in fifty scores over a half.
    """

    mean: Tensor
    directions: Tensor
    radius: Tensor

    def __init__(self, size: int, rank: int):
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("directions", torch.zeros(size, rank))
        self.register_buffer("radius", torch.ones(()))

    @classmethod
    def fit(cls, known: Tensor) -> Self:
        count, size = known.shape
        fitted = cls(size, rank := min(_MOST_DIRECTIONS, count // 10, size // 4))
        fitted.mean.copy_(known.mean(0))
        centred = known - fitted.mean
        fitted.directions.copy_(torch.linalg.eigh(centred.T @ centred)[1][:, size - rank :])
        fitted.radius.copy_(fitted._distance(known).quantile(_FAMILIAR_SHARE) + 1e-6)
        return fitted

    def forward(self, embeddings: Tensor) -> Tensor:
        odds: Tensor = (self._distance(embeddings) / self.radius) ** 4
        return odds / (1 + odds)

    def describe(self) -> dict[str, Any]:
        return {"size": len(self.mean), "rank": self.directions.shape[1]}

    def _distance(self, embeddings: Tensor) -> Tensor:
        centred = embeddings - self.mean
        distance: Tensor = (centred - centred @ self.directions @ self.directions.T).norm(dim=1)
        return distance
