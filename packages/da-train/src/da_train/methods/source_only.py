"""The baseline of the unsupervised methods."""

from collections.abc import Iterator
from dataclasses import dataclass

from da_train.context import Context
from da_train.method import Batch, Method, Update


@dataclass(frozen=True)
class SourceOnlyConfig:
    pass


class SourceOnly(Method[SourceOnlyConfig]):
    Config = SourceOnlyConfig
    summary = "cross-entropy on the source alone; the baseline without labelled targets"
    views = ("source",)

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        yield from self.source_step(batch, ctx)
