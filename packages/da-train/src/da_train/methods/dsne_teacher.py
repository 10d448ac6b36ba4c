"""d-SNE's teacher-student extension: unlabelled targets join after supervised training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor

from da_losses import consistency_loss, pseudo_label_loss, pseudo_labels
from da_train.context import Context
from da_train.method import Batch, Presets, Share, Stage, Update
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
    # Unlike dsne, it keeps the normalised hinge: on plain distances its student learnt less.
    presets: ClassVar[Presets] = {
        "scratch": {"consistency_weight": 3.0, "supervised": 0.15, "threshold": 0.8, "decay": 0.97}
    }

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
        for anchors in self.anchors_by_update:
            source, shots, target = ctx.embed(
                self.encoder, batch.source, batch.shots, batch.target_strong
            )
            losses = self.losses(batch, source, shots, anchors)
            agreement = config.consistency_weight * self.agreement(self.head(target), taught)
            yield Update("encoder", "head", **losses, consistency=agreement)
        self.teacher.follow(self.encoder, self.head, min(1 - 1 / (ctx.step + 1), config.decay))

    def agreement(self, logits: Tensor, taught: Tensor) -> Tensor:
        if self.config.consistency == "squared":
            return consistency_loss(logits, taught)
        return pseudo_label_loss(logits, *pseudo_labels(taught, self.config.threshold))
