"""Domain-adversarial training by gradient reversal (Ganin and Lempitsky, ICML 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch.nn.functional import cross_entropy

from da_losses import domain_loss, reverse_gradient
from da_train.context import Context
from da_train.method import Batch, Method, Pace, Presets, Update
from da_train.networks import ADVERSARY, Discriminator


@dataclass(frozen=True)
class DANNConfig:
    weight: float = 1.0
    """The final factor on the reversed gradient."""
    width: int = 256
    """Of the discriminator's hidden layers."""


class DANN(Method[DANNConfig]):
    Config = DANNConfig
    summary = "a domain discriminator behind a gradient reversal (RevGrad)"
    # With an embedding of free length, it gains nothing on a distant target.
    presets: ClassVar[Presets] = {"scratch": {"radius": 3.0}}

    def build(self) -> None:
        super().build()
        self.discriminator = Discriminator(self.task.embedding_size, self.config.width)

    def paces(self) -> dict[str, Pace]:
        return {"discriminator": ADVERSARY}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        both = reverse_gradient(torch.cat([source, target]), self.config.weight * ctx.ramp)
        yield Update(
            "encoder",
            "head",
            "discriminator",
            source=cross_entropy(self.head(source), batch.source_labels),
            domain=domain_loss(*self.discriminator(both).chunk(2)),
        )
