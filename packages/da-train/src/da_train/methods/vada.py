"""Virtual Adversarial Domain Adaptation (Shu et al., ICLR 2018).

As in the authors' code, the domains take separate passes, and BatchNorm keeps the statistics of the
unperturbed target. The paper's instance normalisation of the input is an option of the encoder.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from da_backbones import Head
from da_losses import domain_loss, entropy_loss, kl_loss
from da_train.batch_norm import statistics_kept
from da_train.context import Context
from da_train.method import Batch, Method, Pace, Share, TrainingSet, Update
from da_train.networks import ADVERSARY, Discriminator
from da_train.teacher import Teacher


@dataclass(frozen=True)
class VADAConfig:
    domain_weight: float = 0.1
    source_weight: float = 1.0
    target_weight: float = 0.1
    """The paper has 0.01 here and for the domain, over a far longer schedule."""
    perturbation: float = 0.1
    """Its size relative to its input's spread, to suit pixels and features alike."""
    decay: Share = 0.99
    """Of the average of the weights, which is what ships."""
    width: int = 100
    """Of the discriminator's hidden layers."""


class VADABase[ConfigT: VADAConfig](Method[ConfigT]):
    def build(self) -> None:
        super().build()
        self.discriminator = Discriminator(self.task.embedding_size, self.config.width)
        self.average = Teacher(self.encoder, self.head)

    def paces(self) -> dict[str, Pace]:
        return {"discriminator": ADVERSARY}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        with statistics_kept(self.encoder):
            (source,) = ctx.embed(self.encoder, batch.source)
        (target,) = ctx.embed(self.encoder, batch.target)
        both = torch.cat([source, target])
        yield Update(
            "discriminator", domain=domain_loss(*self.discriminator(both.detach()).chunk(2))
        )
        of_source, of_target = self.discriminator(both).chunk(2)
        source_logits, target_logits = self.head(source), self.head(target)
        source_vat = self.vat_loss(ctx, batch.source, source_logits)
        target_vat = self.vat_loss(ctx, batch.target, target_logits)
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(source_logits, batch.source_labels),
            swapped_domains=config.domain_weight * ctx.ramp * domain_loss(of_target, of_source),
            source_vat=config.source_weight * source_vat,
            target_vat=config.target_weight * ctx.ramp * target_vat,
            entropy=config.target_weight * ctx.ramp * entropy_loss(target_logits),
        )
        self.average.follow(self.encoder, self.head, min(1 - 1 / (ctx.step + 1), config.decay))

    def vat_loss(self, ctx: Context, inputs: Tensor, logits: Tensor) -> Tensor:
        """How far the worst small perturbation of `inputs` moves their predictions `logits`."""
        pixels = inputs.flatten(1)
        spread: Tensor = (pixels - pixels.mean(1, keepdim=True)).norm(dim=1, keepdim=True)
        length = self.config.perturbation * spread

        def perturbed(directions: Tensor) -> Tensor:
            return inputs + (length * normalize(directions)).view(inputs.shape)

        # One power iteration. It probes at full length: the paper's 1e-6 vanishes in bfloat16.
        probe = perturbed(ctx.share(ctx.noise(pixels.shape[1]))).requires_grad_()
        with statistics_kept(self.encoder):
            change = kl_loss(self.head(self.encoder(probe)), ctx.share(logits)) * len(inputs)
            (worst,) = torch.autograd.grad(change, probe)
            (moved,) = ctx.embed(self.encoder, perturbed(worst.flatten(1)))
        return kl_loss(self.head(moved), logits)

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        return self.average.encoder, cast(Head, self.average.head)


class VADA(VADABase[VADAConfig]):
    Config = VADAConfig
    summary = "a domain discriminator, target entropy, and smoothness under adversarial noise"
