"""How unlike the images that a model was fitted to a new image is."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from da_backbones.heads import unit_blocks
from da_backbones.profile import Profile

_STEEPNESS = 10


class Familiarity(nn.Module):
    """Scores an embedding from 0 to 1. It is over a half if either of two things is so.

    The image is far from both domains' centres; or it lies in a direction from the target's
    centre in which the images suit none of the classes.
    """

    whitening: Tensor
    """Scaled so that a distance of one is far."""
    centres: Tensor
    """The source's, then the target's, already whitened."""
    weight: Tensor
    bias: Tensor

    def __init__(self, blocks: Sequence[int], classes: int = 0):
        """With `classes`, it has room for a `profile`."""
        super().__init__()
        self.profile = Profile(classes, sum(blocks)) if classes else None
        self.blocks, size = tuple(blocks), sum(blocks)
        shapes = {"whitening": (size, size), "centres": (2, size), "weight": (size,), "bias": ()}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    @classmethod
    def of(cls, blocks: Sequence[int], **tensors: Tensor) -> Self:
        familiarity = cls(blocks)
        familiarity.load_state_dict(tensors)
        return familiarity

    def forward(self, embeddings: Tensor) -> Tensor:
        rows = unit_blocks(embeddings, self.blocks) @ self.whitening
        far = _STEEPNESS * nearest_squared(rows, self.centres).log()
        unsuited = normalize(rows - self.centres[1]) @ self.weight + self.bias
        return torch.maximum(far, unsuited).sigmoid()

    def describe(self) -> dict[str, Any]:
        return {
            "blocks": list(self.blocks),
            "classes": len(self.profile.counts) if self.profile else 0,
        }


def nearest_squared(rows: Tensor, centres: Tensor) -> Tensor:
    """Each row's squared distance from the nearest of a few centres."""
    return torch.stack([(rows - centre).square().sum(1) for centre in centres]).amin(0)
