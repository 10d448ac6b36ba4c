"""Decision-boundary Iterative Refinement Training with a Teacher (Shu et al., ICLR 2018)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from da_losses import entropy_loss, kl_loss
from da_train.context import Context
from da_train.method import Batch, Share, Stage, Update
from da_train.methods.vada import VADABase, VADAConfig
from da_train.teacher import Teacher


@dataclass(frozen=True)
class DIRTTConfig(VADAConfig):
    refine: Share = 0.4
    """The share of the steps, after vada's, on the target alone."""
    teacher_weight: float = 0.1
    """The paper's β, which it sets equal to `target_weight`."""
    refreshes: int = 10
    """How many times the teacher takes the averaged weights."""


class DIRTT(VADABase[DIRTTConfig]):
    Config = DIRTTConfig
    summary = "vada, then small steps on the target alone that move boundaries out of its clusters"

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.encoder, self.head)

    def stages(self) -> list[Stage]:
        share = self.config.refine
        return [
            Stage("vada", self.step, self.views, 1 - share),
            Stage("refine", self.refine_step, ("target",), share, start=self.start_from_average),
        ]

    def start_from_average(self) -> None:
        self.encoder.load_state_dict(self.average.encoder.state_dict())
        self.head.load_state_dict(self.average.head.state_dict())

    def refine_step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        if ctx.step % math.ceil(ctx.steps / max(config.refreshes, 1)) == 0:
            self.teacher.follow(self.average.encoder, self.average.head, decay=0)
        (taught,) = ctx.embed(self.teacher, batch.target)
        (target,) = ctx.embed(self.encoder, batch.target)
        logits = self.head(target)
        yield Update(
            "encoder",
            "head",
            target_vat=config.target_weight * self.vat_loss(ctx, batch.target, logits),
            entropy=config.target_weight * entropy_loss(logits),
            teacher=config.teacher_weight * kl_loss(logits, taught),
        )
        self.average.follow(self.encoder, self.head, config.decay)
