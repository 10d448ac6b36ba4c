"""Conditional Domain Adversarial Networks (Long et al., NeurIPS 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.nn.functional import cross_entropy

from da_losses import domain_loss, reverse_gradient
from da_train.context import Context
from da_train.method import Batch, Method, Pace, Update
from da_train.networks import ADVERSARY, Conditioning, Discriminator


@dataclass(frozen=True)
class CDANConfig:
    weight: float = 1.0
    """The final factor on the reversed gradient."""
    width: int = 256
    """Of the discriminator's hidden layers."""
    entropy_conditioning: bool = True
    """The paper's CDAN+E: an image counts 1 + e^−entropy times."""


class CDAN(Method[CDANConfig]):
    Config = CDANConfig
    summary = "dann with a discriminator that sees embedding and prediction together"

    def build(self) -> None:
        super().build()
        self.conditioning = Conditioning(self.task.embedding_size, self.task.num_classes)
        self.discriminator = Discriminator(self.conditioning.size, self.config.width)

    def paces(self) -> dict[str, Pace]:
        return {"discriminator": ADVERSARY}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        both = torch.cat(ctx.embed(self.encoder, batch.source, batch.target))
        logits = self.head(both)
        predictions = logits.detach().float().softmax(1)
        both = reverse_gradient(both, self.config.weight * ctx.ramp)
        verdicts = self.discriminator(self.conditioning(both, predictions)).chunk(2)
        certainty = 1 + torch.exp(-torch.special.entr(predictions).sum(1))
        weights = certainty.chunk(2) if self.config.entropy_conditioning else ()
        yield Update(
            "encoder",
            "head",
            "discriminator",
            source=cross_entropy(logits.chunk(2)[0], batch.source_labels),
            domain=domain_loss(*verdicts, *weights),
        )
