"""A moving average of a student's weights."""

import copy
from typing import Self

import torch
from torch import Tensor, nn


class Teacher(nn.Module):
    """A copy of an encoder and a head that follows them, BatchNorm statistics included.

    It stays in evaluation mode, so its statistics come from the average alone.
    """

    def __init__(self, encoder: nn.Module, head: nn.Module):
        super().__init__()
        self.encoder, self.head = copy.deepcopy(encoder), copy.deepcopy(head)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(inputs))
        return logits

    @torch.no_grad()
    def follow(self, encoder: nn.Module, head: nn.Module, decay: float) -> None:
        """Keep `decay` of the teacher and take the rest from the student; 0 makes a copy."""
        torch._foreach_lerp_(_state(self.encoder, self.head), _state(encoder, head), 1 - decay)


def _state(*networks: nn.Module) -> list[Tensor]:
    tensors = (t for network in networks for t in (*network.parameters(), *network.buffers()))
    return [tensor for tensor in tensors if tensor.is_floating_point()]
