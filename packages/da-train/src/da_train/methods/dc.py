"""Domain confusion (Tzeng et al., ICCV 2015), without the soft labels that need target labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch.nn.functional import cross_entropy

from da_losses import domain_confusion_loss, domain_loss
from da_train.context import Context
from da_train.method import Batch, Method, Pace, Presets, Update
from da_train.networks import ADVERSARY, Discriminator


@dataclass(frozen=True)
class DomainConfusionConfig:
    weight: float = 1.0
    width: int = 256
    """Of the discriminator's hidden layers."""


class DomainConfusion(Method[DomainConfusionConfig]):
    Config = DomainConfusionConfig
    summary = "the encoder leaves a domain discriminator undecided"
    # At full weight it also forces the target's class shares to match the source's.
    presets: ClassVar[Presets] = {"scratch": {"weight": 0.2}}

    def build(self) -> None:
        super().build()
        self.discriminator = Discriminator(self.task.embedding_size, self.config.width)

    def paces(self) -> dict[str, Pace]:
        return {"discriminator": ADVERSARY}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        both = torch.cat([source, target])
        yield Update(
            "discriminator", domain=domain_loss(*self.discriminator(both.detach()).chunk(2))
        )
        confusion = domain_confusion_loss(self.discriminator(both))
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), batch.source_labels),
            confusion=self.config.weight * ctx.ramp * confusion,
        )
