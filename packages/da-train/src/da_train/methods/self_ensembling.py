"""Self-ensembling (French et al., ICLR 2018).

The domains take separate passes, and BatchNorm keeps the statistics of the target.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from torch import nn
from torch.nn.functional import cross_entropy

from da_backbones import Head
from da_losses import class_balance_loss, consistency_loss, pseudo_labels
from da_train.batch_norm import statistics_kept
from da_train.context import Context
from da_train.method import Batch, Method, Share, TrainingSet, Update
from da_train.teacher import Teacher


@dataclass(frozen=True)
class SelfEnsemblingConfig:
    weight: float = 10.0
    """The paper has 3, for a far longer schedule."""
    balance_weight: float = 0.005
    """Relative to the consistency."""
    threshold: Share = 0.968
    decay: Share = 0.99


class SelfEnsembling(Method[SelfEnsemblingConfig]):
    Config = SelfEnsemblingConfig
    summary = "agrees with an average of its own weights on two views of each target"
    views = ("source", "target", "target_strong")

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.encoder, self.head)

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        with statistics_kept(self.encoder):
            (source,) = ctx.embed(self.encoder, batch.source)
        (target,) = ctx.embed(self.encoder, batch.target_strong)
        (taught,) = ctx.embed(self.teacher, batch.target)
        logits = self.head(target)
        confident = pseudo_labels(taught, config.threshold).confident
        balance = confident.float().mean() * class_balance_loss(logits)
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), batch.source_labels),
            consistency=config.weight * consistency_loss(logits, taught, confident),
            balance=config.weight * config.balance_weight * balance,
        )
        self.teacher.follow(self.encoder, self.head, min(1 - 1 / (ctx.step + 1), config.decay))

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        return self.teacher.encoder, cast(Head, self.teacher.head)
