"""Symmetric Bi-directional Adaptive GAN (Russo et al., CVPR 2018).

The paper predicts with a mix of both classifiers, which takes three networks. Here the mix gives
the self-labels, and the target's classifier learns them too, so that it can ship alone.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from da_losses import least_squares_loss, pseudo_label_loss, pseudo_labels
from da_train.context import Context
from da_train.image_networks import GAN, ImageDiscriminator, Translator, small_image_shape
from da_train.method import Batch, Method, Pace, Share, Update


@dataclass(frozen=True)
class SBADAGANConfig:
    """Weights are the paper's, divided by its 10 for the two classification losses."""

    realism_weight: float = 0.1
    round_trip_weight: float = 0.1
    self_label_weight: float = 0.1
    mix_weight: float = 1.0
    """On the target classifier's loss against the self-labels."""
    mix: float = 0.5
    """The source classifier's share of the mix."""
    threshold: Share = 0.9
    self_label_from: float = 0.5
    """The share of the steps before self-labelling starts."""
    width: int = 32
    """The channels of the translators' and the discriminators' narrowest layer."""


class SBADAGAN(Method[SBADAGANConfig]):
    Config = SBADAGANConfig
    summary = "small images: redraws each domain in the other's style, and classifies in both"
    needs_pixels = True

    def build(self) -> None:
        super().build()
        shape, width = small_image_shape(self.task, "sbada-gan"), self.config.width
        self.source_classifier = nn.Sequential(copy.deepcopy(self.encoder), self.new_head())
        self.to_source, self.to_target = Translator(shape, width), Translator(shape, width)
        self.source_critic = ImageDiscriminator(shape, width)
        self.target_critic = ImageDiscriminator(shape, width)

    def paces(self) -> dict[str, Pace]:
        return dict.fromkeys(("to_source", "to_target", "source_critic", "target_critic"), GAN)

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config, labels = self.config, batch.source_labels

        def translate(translator: Translator, images: Tensor) -> Tensor:
            translated: Tensor = translator(images, ctx.share(ctx.noise(Translator.NOISE_SIZE)))
            return translated

        def verdict(critic: nn.Module, images: Tensor, goal: float) -> Tensor:
            return least_squares_loss(ctx.gather(critic(images))[:, 0], goal)

        as_target = translate(self.to_target, batch.source)
        as_source = translate(self.to_source, batch.target)
        yield Update(
            "source_critic",
            "target_critic",
            real=verdict(self.source_critic, batch.source, 1)
            + verdict(self.target_critic, batch.target, 1),
            fake=verdict(self.source_critic, as_source.detach(), 0)
            + verdict(self.target_critic, as_target.detach(), 0),
        )

        realism = verdict(self.source_critic, as_source, 1) + verdict(
            self.target_critic, as_target, 1
        )
        source, round_trip, by_source = ctx.embed(
            self.source_classifier, batch.source, translate(self.to_source, as_target), as_source
        )
        translated, by_target = map(self.head, ctx.embed(self.encoder, as_target, batch.target))
        losses = {
            "source": cross_entropy(source, labels),
            "translated": cross_entropy(translated, labels),
            "realism": config.realism_weight * realism,
            "round_trip": config.round_trip_weight * cross_entropy(round_trip, labels),
        }
        if ctx.progress >= config.self_label_from:
            mixed = by_target.float().softmax(1).lerp(by_source.float().softmax(1), config.mix)
            guess = pseudo_labels(mixed.log(), config.threshold)
            losses["self_label"] = config.self_label_weight * pseudo_label_loss(by_source, *guess)
            losses["mix"] = config.mix_weight * pseudo_label_loss(by_target, *guess)
        yield Update("encoder", "head", "source_classifier", "to_source", "to_target", **losses)
