"""Deep CORAL (Sun and Saenko, ECCV workshops 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.nn.functional import cross_entropy

from da_losses import coral_loss
from da_train.context import Context
from da_train.method import Batch, Method, Update


@dataclass(frozen=True)
class CORALConfig:
    weight: float = 1.0
    standardize: bool = True
    """Divide the embeddings by their overall spread. The paper does not, and must then pick a
    weight for each network, as the loss grows with the fourth power of their scale."""


class CORAL(Method[CORALConfig]):
    Config = CORALConfig
    summary = "matches the covariances of the domains' embeddings"

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        both = torch.cat([source, target])
        if self.config.standardize:
            both = both * (both.var(0).mean() + 1e-12).rsqrt()
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), batch.source_labels),
            coral=self.config.weight * ctx.ramp * coral_loss(*both.chunk(2)),
        )
