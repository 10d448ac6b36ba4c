"""Residual Transfer Networks (Long et al., NIPS 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import nn
from torch.nn.functional import cross_entropy

from da_losses import entropy_loss, tensor_mmd_loss
from da_train.context import Context
from da_train.method import Batch, Method, Pace, Update


@dataclass(frozen=True)
class RTNConfig:
    mmd_weight: float = 0.7
    entropy_weight: float = 0.1
    residual_rate: float = 0.1
    """A factor on the residual's learning rate. It must stay small, or it could classify the source
    on its own and leave the target's head untrained."""


class RTN(Method[RTNConfig]):
    Config = RTNConfig
    summary = "maximum mean discrepancy and target entropy, with a residual between two classifiers"

    def build(self) -> None:
        super().build()
        classes = self.task.num_classes
        last = nn.Linear(classes, classes, bias=False)
        nn.init.zeros_(last.weight)
        self.residual = nn.Sequential(nn.Linear(classes, classes), nn.LeakyReLU(0.2), last)

    def paces(self) -> dict[str, Pace]:
        return {"residual": Pace(rate=self.config.residual_rate)}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        source_logits, target_logits = self.head(source), self.head(target)
        mmd = tensor_mmd_loss([source, source_logits], [target, target_logits])
        yield Update(
            "encoder",
            "head",
            "residual",
            source=cross_entropy(source_logits + self.residual(source_logits), batch.source_labels),
            mmd=config.mmd_weight * ctx.ramp * mmd,
            entropy=config.entropy_weight * ctx.ramp * entropy_loss(target_logits),
        )
