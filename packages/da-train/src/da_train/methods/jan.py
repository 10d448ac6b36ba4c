"""Joint Adaptation Networks (Long et al., ICML 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from torch.nn.functional import cross_entropy

from da_losses import joint_mmd_loss
from da_train.context import Context
from da_train.method import Batch, Method, Presets, Update


@dataclass(frozen=True)
class JANConfig:
    weight: float = 0.3
    """Below dan's, as a product of two sums of kernels is several times larger than one sum."""


class JAN(Method[JANConfig]):
    Config = JANConfig
    summary = "maximum mean discrepancy between joint distributions of embedding and prediction"
    # At full weight it also forces the target's class shares to match the source's.
    presets: ClassVar[Presets] = {"scratch": {"weight": 0.05}}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        source_logits, target_logits = self.head(source).float(), self.head(target).float()
        mmd = joint_mmd_loss([source, source_logits.softmax(1)], [target, target_logits.softmax(1)])
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(source_logits, batch.source_labels),
            mmd=self.config.weight * ctx.ramp * mmd,
        )
