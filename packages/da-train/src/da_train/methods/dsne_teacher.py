"""d-SNE's teacher-student extension: unlabelled targets join after supervised training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from da_losses import consistency_loss, pseudo_label_loss, pseudo_labels
from da_train.context import Context
from da_train.method import Batch, Share, Stage, Update
from da_train.methods.dsne import DSNEBase, DSNEConfig
from da_train.teacher import Teacher


@dataclass(frozen=True)
class DSNETeacherConfig(DSNEConfig):
    supervised: Share = 0.25
    """The share of the steps before the teacher starts."""
    consistency: Literal["confident", "squared"] = "confident"
    """`squared` is the authors' form (they weight it 50); `confident` is cross-entropy to the
    teacher's label where its probability passes `threshold`."""
    consistency_weight: float = 1.0
    threshold: Share = 0.9
    decay: Share = 0.99


class DSNETeacher(DSNEBase[DSNETeacherConfig]):
    Config = DSNETeacherConfig
    summary = "few-shot plus unlabelled targets: dsne, then consistency with an averaged teacher"
    views = ("source", "shots", "target", "target_strong")

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.encoder, self.head)

    def stages(self) -> list[Stage]:
        share = self.config.supervised
        return [
            Stage("dsne", self.step, DSNEBase.views, share),
            Stage("teacher", self.student_step, self.views, 1 - share, start=self.copy_student),
        ]

    def copy_student(self) -> None:
        self.teacher.follow(self.encoder, self.head, decay=0)

    def student_step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        (taught,) = ctx.embed(self.teacher, batch.target)
        source, shots, target = ctx.embed(
            self.encoder, batch.source, batch.shots, batch.target_strong
        )
        if config.consistency == "squared":
            agreement = consistency_loss(self.head(target), taught)
        else:
            agreement = pseudo_label_loss(
                self.head(target), *pseudo_labels(taught, config.threshold)
            )
        losses = self.losses(batch, source, shots, ("source", "shots"))
        yield Update("encoder", "head", **losses, consistency=config.consistency_weight * agreement)
        self.teacher.follow(self.encoder, self.head, min(1 - 1 / (ctx.step + 1), config.decay))
