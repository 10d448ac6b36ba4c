"""Minimum Class Confusion (Jin et al., ECCV 2020)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from torch.nn.functional import cross_entropy

from da_losses import class_confusion_loss
from da_train.context import Context
from da_train.method import Batch, Method, Presets, Update


@dataclass(frozen=True)
class MCCConfig:
    weight: float = 0.3
    """The paper has 1, which locks in the early mistakes of a network trained from scratch."""
    temperature: float = 2.5


class MCC(Method[MCCConfig]):
    Config = MCCConfig
    summary = "lessens the confusion between classes in the target's predictions"
    presets: ClassVar[Presets] = {"frozen": {"weight": 1.0}, "fine-tuning": {"weight": 1.0}}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        confusion = class_confusion_loss(self.head(target), self.config.temperature)
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), batch.source_labels),
            confusion=self.config.weight * ctx.ramp * confusion,
        )
