"""Classification and Contrastive Semantic Alignment (Motiian et al., ICCV 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch.nn.functional import cross_entropy

from da_losses import ccsa_loss
from da_train.context import Context
from da_train.method import Batch, Method, Update


@dataclass(frozen=True)
class CCSAConfig:
    alpha: float = 0.25
    margin: float = 1.0


class CCSA(Method[CCSAConfig]):
    Config = CCSAConfig
    summary = "few-shot: a contrastive loss on pairs of a source image and a labelled target"
    views = ("source", "shots")

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        alpha, margin = self.config.alpha, self.config.margin
        source, shots = ctx.embed(self.encoder, batch.source, batch.shots)
        pairs = ccsa_loss(source, batch.source_labels, shots, batch.shot_labels, margin)
        yield Update(
            "encoder",
            "head",
            source=(1 - alpha) * cross_entropy(self.head(source), batch.source_labels),
            shots=(1 - alpha) * cross_entropy(self.head(shots), batch.shot_labels),
            pairs=alpha * pairs,
        )
