"""The interface between a solver and its caller."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from da_backbones import Head


@dataclass(frozen=True)
class Problem:
    """Frozen features, a row an image. There is no field for the target's labels."""

    source: Tensor
    source_labels: Tensor
    num_classes: int
    target: Tensor | None = None
    shots: Tensor | None = None
    """Labelled target images."""
    shot_labels: Tensor | None = None
    blocks: tuple[int, ...] = ()
    """The widths of the features' parts, if they have several."""
    names: Tensor | None = None
    """A row for each class's name, in the space of the first block."""
    shares: Tensor | None = None
    """Each class's share of the target, if it is known."""
    seed: int = 0

    @property
    def widths(self) -> tuple[int, ...]:
        return self.blocks or (self.source.shape[1],)


@dataclass(frozen=True)
class Solution:
    head: Head
    """From one image's features to its log-probabilities."""
    shares: Tensor
    """Each class's estimated share of the target."""
    embed: Callable[[Tensor, str], Tensor]
    """From the features of a role's images to the space in which the domains are compared."""
    doubts: dict[str, str] = field(default_factory=dict)
    """What the data could not settle: a sentence each, by name."""


class Solver[ConfigT]:
    """Fits a head to frozen features, all at once and without the training engine."""

    Config: ClassVar[type[Any]]
    summary: ClassVar[str]

    def __init__(self, config: ConfigT | None = None):
        self.config: ConfigT = self.Config() if config is None else config

    def solve(self, problem: Problem) -> Solution:
        raise NotImplementedError
