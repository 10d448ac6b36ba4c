"""Generate To Adapt (Sankaranarayanan et al., CVPR 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from da_losses import fooling_loss
from da_train.context import Context
from da_train.image_networks import GAN, Generator, ImageDiscriminator, small_image_shape
from da_train.method import Batch, Method, Pace, Update


@dataclass(frozen=True)
class GenerateToAdaptConfig:
    class_weight: float = 1.0
    """The paper's α: an image drawn from a source's embedding shows its class."""
    target_weight: float = 0.06
    """The paper's β: an image drawn from a target's embedding passes for a real source."""
    noise_size: int = 4
    width: int = 32
    """The channels of the generator's and the discriminator's narrowest layer."""


class GenerateToAdapt(Method[GenerateToAdaptConfig]):
    Config = GenerateToAdaptConfig
    summary = "small images: a generator must draw source-like images from both domains' embeddings"
    needs_pixels = True

    def build(self) -> None:
        super().build()
        config, classes = self.config, self.task.num_classes
        shape = small_image_shape(self.task, "g2a")
        code_size = self.task.embedding_size + config.noise_size + classes + 1
        self.generator = Generator(code_size, shape, config.width)
        self.discriminator = ImageDiscriminator(shape, config.width, outputs=1 + classes)

    def paces(self) -> dict[str, Pace]:
        return {"generator": GAN, "discriminator": GAN}

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config, labels = self.config, batch.source_labels
        source, target = ctx.embed(self.encoder, batch.source, batch.target)
        source_code = self.code(ctx, source, labels)
        target_code = self.code(ctx, target, torch.full_like(labels, self.task.num_classes))
        from_source = self.generator(source_code.detach())
        from_target = self.generator(target_code.detach())

        real, classes = self.judge(ctx, batch.source)
        fake = [self.judge(ctx, images.detach())[0] for images in (from_source, from_target)]
        yield Update(
            "discriminator",
            real_or_fake=fooling_loss(real) + fooling_loss(-fake[0]) + fooling_loss(-fake[1]),
            real_class=cross_entropy(classes, labels),
        )

        realism, classes = self.judge(ctx, from_source)
        yield Update(
            "generator", realism=fooling_loss(realism), drawn_class=cross_entropy(classes, labels)
        )

        _, classes = self.judge(ctx, self.generator(source_code))
        realism, _ = self.judge(ctx, self.generator(target_code))
        yield Update(
            "encoder",
            "head",
            source=cross_entropy(self.head(source), labels),
            source_class=config.class_weight * cross_entropy(classes, labels),
            target_realism=config.target_weight * fooling_loss(realism),
        )

    def code(self, ctx: Context, embeddings: Tensor, labels: Tensor) -> Tensor:
        """The generator's input for this process. Targets take a class of their own."""
        noise = ctx.noise(self.config.noise_size)
        classes = torch.eye(self.task.num_classes + 1, device=labels.device)[labels]
        return ctx.share(torch.cat([embeddings, noise, classes], 1))

    def judge(self, ctx: Context, images: Tensor) -> tuple[Tensor, Tensor]:
        """The discriminator's logit for "real", and its class logits."""
        (outputs,) = ctx.embed(self.discriminator, images)
        return outputs[:, 0], outputs[:, 1:]
