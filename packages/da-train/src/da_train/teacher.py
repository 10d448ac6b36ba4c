"""A moving average of a student's weights."""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class Teacher(nn.Module):
    """A copy of an encoder and a head that follows them. It never uses dropout.

    Its BatchNorm statistics are averaged like the weights. With `own_statistics` they come instead
    from the images that it is shown, which suits a teacher that sees only the target.
    """

    def __init__(self, encoder: nn.Module, head: nn.Module, own_statistics: bool = False):
        super().__init__()
        self.encoder, self.head = copy.deepcopy(encoder), copy.deepcopy(head)
        self.own_statistics = own_statistics
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        for module in self.modules():
            if self.own_statistics and isinstance(module, _BatchNorm):
                module.train(mode)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(inputs))
        return logits

    @torch.no_grad()
    def follow(self, encoder: nn.Module, head: nn.Module, decay: float) -> None:
        """Keep `decay` of the teacher and take the rest from the student; 0 makes a copy."""
        buffers = decay == 0 or not self.own_statistics
        own, theirs = _state(buffers, self.encoder, self.head), _state(buffers, encoder, head)
        torch._foreach_lerp_(own, theirs, 1 - decay)


def _state(buffers: bool, *networks: nn.Module) -> list[Tensor]:
    tensors: list[Tensor] = [p for network in networks for p in network.parameters()]
    if buffers:
        tensors += [b for network in networks for b in network.buffers() if b.is_floating_point()]
    return tensors
