"""How far from the two domains an image may lie, and still belong to one of them."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from da_backbones.familiarity import nearest_squared

_TINY = 1e-6


@dataclass(frozen=True)
class Reach:
    whitening: Tensor
    """Scaled so that the reach is one."""
    centres: Tensor

    @classmethod
    def of(cls, source: Tensor, target: Tensor, whitening: Tensor, beyond: float) -> Self:
        """By medians and the source's whitening, which strays in the target cannot move."""
        domains = [rows @ whitening for rows in (source, target)]
        centres = torch.stack([rows.median(0).values for rows in domains])
        usual = max(float(nearest_squared(rows, centres).median()) for rows in domains)
        scale = (beyond * usual + _TINY) ** -0.5
        return cls(scale * whitening, scale * centres)

    def holds(self, rows: Tensor) -> Tensor:
        return nearest_squared(rows @ self.whitening, self.centres) <= 1
