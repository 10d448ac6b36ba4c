"""Deep Adaptation Networks (Long et al., ICML 2015), with equal weights on the kernels."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch.nn.functional import cross_entropy

from da_losses import mmd_loss
from da_train.context import Context
from da_train.method import Batch, Method, Update


@dataclass(frozen=True)
class DANConfig:
    weight: float = 1.0


class DAN(Method[DANConfig]):
    Config = DANConfig
    summary = "multi-kernel maximum mean discrepancy between the domains' embeddings"

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), batch.source_labels),
            mmd=self.config.weight * ctx.ramp * mmd_loss(source, target),
        )
