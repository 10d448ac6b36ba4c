"""Adversarial Discriminative Domain Adaptation (Tzeng et al., CVPR 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch

from da_losses import domain_loss, fooling_loss
from da_train.context import Context
from da_train.method import Batch, Method, Pace, Presets, Share, Stage, Update, View
from da_train.networks import ADVERSARY, Discriminator
from da_train.teacher import Teacher

_SLOW = {"pretrain": 0.4, "rate": 0.1, "discriminator_rate": 10.0}


@dataclass(frozen=True)
class ADDAConfig:
    pretrain: Share = 0.55
    """The share of the steps on the source alone."""
    rate: float = 0.6
    """A factor on the learning rate after that."""
    discriminator_rate: float = 1.0
    """How many times faster than the encoder the discriminator learns."""
    width: int = 500
    """Of the discriminator's hidden layers."""


class ADDA(Method[ADDAConfig]):
    Config = ADDAConfig
    summary = "after source training, the encoder makes targets pass for a frozen copy's sources"
    presets: ClassVar[Presets] = {"frozen": _SLOW, "fine-tuning": _SLOW}

    def build(self) -> None:
        super().build()
        self.source_model = Teacher(self.encoder, self.head)
        self.discriminator = Discriminator(self.task.embedding_size, self.config.width)

    def paces(self) -> dict[str, Pace]:
        discriminator = Pace(self.config.discriminator_rate, ADVERSARY.momentum)
        return {"encoder": ADVERSARY, "discriminator": discriminator}

    def stages(self) -> list[Stage]:
        share, rate = self.config.pretrain, self.config.rate
        # Targets that had to pass for augmented sources would take on their errors too.
        views: tuple[View, ...] = ("source_plain", "target")
        return [
            Stage("pretrain", self.source_step, ("source",), share),
            Stage("adapt", self.step, views, 1 - share, self.keep_source_model, rate),
        ]

    def keep_source_model(self) -> None:
        self.source_model.follow(self.encoder, self.head, decay=0)

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        (source,) = ctx.embed(self.source_model.encoder, batch.source_plain)
        (target,) = ctx.embed(self.encoder, batch.target)
        verdicts = self.discriminator(torch.cat([source, target.detach()]))
        yield Update("discriminator", domain=domain_loss(*verdicts.chunk(2)))
        yield Update("encoder", fooling=fooling_loss(self.discriminator(target)))
