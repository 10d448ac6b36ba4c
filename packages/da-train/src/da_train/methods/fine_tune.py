"""The baseline of the few-shot methods."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch.nn.functional import cross_entropy

from da_train.context import Context
from da_train.method import Batch, Method, Update


@dataclass(frozen=True)
class FineTuneConfig:
    pass


class FineTune(Method[FineTuneConfig]):
    Config = FineTuneConfig
    summary = "cross-entropy on the source and the labelled targets; the few-shot baseline"
    views = ("source", "shots")

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, shots = ctx.embed(self.encoder, batch.source, batch.shots)
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), batch.source_labels),
            shots=cross_entropy(self.head(shots), batch.shot_labels),
        )
