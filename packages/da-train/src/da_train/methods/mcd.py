"""Maximum Classifier Discrepancy (Saito et al., CVPR 2018).

The domains take separate passes. Both heads are linear, so their mean ships as one.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from da_backbones import Head
from da_losses import disagreement_loss
from da_train.context import Context
from da_train.method import Batch, Method, Share, Stage, TrainingSet, Update


@dataclass(frozen=True)
class MCDConfig:
    weight: float = 1.0
    encoder_steps: int = 4
    pretrain: Share = 0.1
    """The share of the steps on the source alone."""


class MCD(Method[MCDConfig]):
    Config = MCDConfig
    summary = "two heads seek to disagree on the target, and the encoder to make them agree"

    def build(self) -> None:
        self.heads = nn.ModuleList([self.new_head(), self.new_head()])

    def stages(self) -> list[Stage]:
        share = self.config.pretrain
        return [
            Stage("pretrain", self.source_step, ("source",), share),
            Stage("adapt", self.step, self.views, 1 - share),
        ]

    def source_step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        (source,) = ctx.embed(self.encoder, batch.source)
        yield Update("encoder", "heads", source=self.source_loss(source, batch.source_labels))

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        yield from self.source_step(batch, ctx)
        with torch.no_grad():
            (source,) = ctx.embed(self.encoder, batch.source)
            (target,) = ctx.embed(self.encoder, batch.target)
        yield Update(
            "heads",
            source=self.source_loss(source, batch.source_labels),
            agreement=-self.disagreement(target),
        )
        for _ in range(self.config.encoder_steps):
            (target,) = ctx.embed(self.encoder, batch.target)
            yield Update("encoder", disagreement=self.disagreement(target))

    def source_loss(self, source: Tensor, labels: Tensor) -> Tensor:
        first, second = self.heads
        return cross_entropy(first(source), labels) + cross_entropy(second(source), labels)

    def disagreement(self, target: Tensor) -> Tensor:
        first, second = self.heads
        return self.config.weight * disagreement_loss(first(target), second(target))

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        first, second = self.heads
        mean = cast(Head, copy.deepcopy(first))
        for own, other in zip(mean.parameters(), second.parameters(), strict=True):
            own.detach().lerp_(other.detach(), 0.5)
        return self.encoder, mean
