"""Few-shot Adversarial Domain Adaptation (Motiian et al., NIPS 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from da_losses import pair_confusion_loss, pair_group_loss
from da_train.context import Context
from da_train.method import Batch, Method, Pace, Share, Stage, Update
from da_train.networks import ADVERSARY, PairDiscriminator


@dataclass(frozen=True)
class FADAConfig:
    weight: float = 0.2
    """The paper's γ, on the confusion of pairs."""
    pretrain: Share = 0.2
    """The share of the steps on the source alone."""
    discriminate: float = 0.1
    """The share that follows, in which only the discriminator learns."""
    width: int = 64
    """Of the discriminator's hidden layer."""


class FADA(Method[FADAConfig]):
    Config = FADAConfig
    summary = "few-shot: source-target pairs pass for source-source pairs before a discriminator"
    views = ("source", "shots")

    def build(self) -> None:
        super().build()
        self.discriminator = PairDiscriminator(self.task.embedding_size, self.config.width)

    def paces(self) -> dict[str, Pace]:
        return {"discriminator": ADVERSARY}

    def stages(self) -> list[Stage]:
        pretrain, discriminate = self.config.pretrain, self.config.discriminate
        return [
            Stage("pretrain", self.source_step, ("source",), pretrain),
            Stage("discriminate", self.discriminator_step, self.views, discriminate),
            Stage("adapt", self.step, self.views, 1 - pretrain - discriminate),
        ]

    def discriminator_step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        with torch.no_grad():
            source, shots = ctx.embed(self.encoder, batch.source, batch.shots)
        yield self.sort_pairs(batch, source, shots)

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, shots = ctx.embed(self.encoder, batch.source, batch.shots)
        yield self.sort_pairs(batch, source.detach(), shots.detach())
        across = self.discriminator(source, shots)
        confusion = pair_confusion_loss(across, batch.source_labels, batch.shot_labels)
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), batch.source_labels),
            shots=cross_entropy(self.head(shots), batch.shot_labels),
            confusion=self.config.weight * confusion,
        )

    def sort_pairs(self, batch: Batch, source: Tensor, shots: Tensor) -> Update:
        within, across = self.discriminator(source, source), self.discriminator(source, shots)
        groups = pair_group_loss(within, across, batch.source_labels, batch.shot_labels)
        return Update("discriminator", groups=groups)
