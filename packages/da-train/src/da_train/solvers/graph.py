"""Which images are each other's nearest neighbours."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

_ROWS_AT_ONCE = 1024
_SWEEPS = 5


@dataclass(frozen=True)
class Graph:
    """Links that run both ways, listed by the image that they start from."""

    ends: Tensor
    firsts: Tensor
    """Where each image's links begin in `ends`."""

    @classmethod
    def of(cls, directions: Tensor, neighbours: int) -> Self:
        size = len(directions)
        neighbours, nearest = min(neighbours, size - 1), []
        if neighbours < 1:
            return cls(torch.arange(size), torch.arange(size))
        for first in range(0, size, _ROWS_AT_ONCE):
            alike = directions[first : first + _ROWS_AT_ONCE] @ directions.T
            alike.diagonal(first).fill_(-torch.inf)
            nearest.append(alike.topk(neighbours).indices.flatten())
        own, others = torch.arange(size).repeat_interleave(neighbours), torch.cat(nearest)
        starts, order = torch.cat([own, others]).sort(stable=True)
        return cls(torch.cat([others, own])[order], torch.searchsorted(starts, torch.arange(size)))

    def around(self, values: Tensor) -> Tensor:
        """For each image, the mean of its neighbours' rows."""
        return embedding_bag(self.ends, values, self.firsts, mode="mean")

    def smoothed(self, values: Tensor, pull: float | Tensor) -> Tensor:
        """Rows that stay near their own values, and are pulled toward their neighbours' rows."""
        found = values
        for _ in range(_SWEEPS):
            found = (1 - pull) * values + pull * self.around(found)
        return found
