"""The baseline as a guide, for a target whose classes may not be even.

A young teacher's labels are poor. With a rare or absent class to spare, it can give a whole cluster
that name and never take it back. The baseline makes more errors in the end, but seldom that one.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from da_train.context import Context
from da_train.method import TrainingSet

_ABSENT = 0.2
"""Of an even share."""
_EVEN = 0.89
"""The number of equally common classes that the shares amount to, over the number of classes."""
_ENOUGH_A_CLASS = 20
_SOFTENING = 0.7
"""A power on the baseline's class shares, which are rough."""
_GUIDED = 0.3
"""The share of the steps over which the teacher takes over."""


@dataclass(frozen=True)
class Guide:
    """Not a module, so that the engine neither trains nor checkpoints the baseline."""

    baseline: nn.Module
    shares: Tensor
    """Each class's expected share of the target, relative to an even one."""

    @torch.no_grad()
    def steer(self, beliefs: Tensor, images: Tensor, ctx: Context) -> Tensor:
        """The teacher's class probabilities, mixed with the baseline's early in training."""
        if ctx.progress >= _GUIDED:
            return beliefs
        (logits,) = ctx.embed(self.baseline, images)
        return logits.float().softmax(1).lerp(beliefs, ctx.progress / _GUIDED)


def find_guide(baseline: nn.Module, data: TrainingSet) -> Guide | None:
    """None if the baseline finds the classes even: following it then only passes on its errors."""
    beliefs = data.embed(baseline.eval(), "target").softmax(1)
    if _clearly_even(torch.bincount(beliefs.argmax(1), minlength=beliefs.shape[1]).float()):
        return None
    shares = beliefs.mean(0).clamp_min(1e-6) ** _SOFTENING
    return Guide(baseline, (shares / shares.mean()).to(next(baseline.parameters()).device))


def _clearly_even(counts: Tensor) -> bool:
    effective_classes = torch.special.entr(counts / counts.sum()).sum().exp()
    return bool(
        counts.mean() >= _ENOUGH_A_CLASS
        and counts.min() >= _ABSENT * counts.mean()
        and effective_classes >= _EVEN * len(counts)
    )
