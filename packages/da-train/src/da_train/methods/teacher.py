"""A teacher labels the target. TPN's and d-SNE's losses can join it.

All domains share one pass, so that a target with missing classes cannot skew BatchNorm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from da_backbones import Head
from da_losses import PseudoLabels, dsne_loss, pseudo_label_loss, tpn_loss
from da_train.context import Context
from da_train.guide import Guide, find_guide
from da_train.method import Batch, Method, Presets, Share, Stage, TrainingSet, Update, View
from da_train.teacher import Teacher

_TPN_TEMPERATURE = 0.2
_SHARE_MEMORY = 0.98


@dataclass(frozen=True)
class TeacherConfig:
    pretrain: Share = 0.03
    """The share of the steps on labelled images alone."""
    ramp: float = 0.4
    """The share of the remaining steps over which the target's losses grow to full weight."""
    consistency_weight: float = 1.0
    tpn_weight: float = 0.0
    dsne_weight: float = 0.0
    """On a large target neither adds to the teacher. The ablation gives them 0.6 and 0.1."""
    shots_weight: float = 1.0
    """On both losses of the shots. A network trained from scratch soon knows them by heart."""
    threshold: Share = 0.6
    decay: Share = 0.98
    """Of the teacher, which is what ships."""
    balance: float = 1.1
    """The most that a class's logit moves against its estimated share of the target. It keeps a
    class from starving."""


class TeacherLabels(Method[TeacherConfig]):
    Config = TeacherConfig
    summary = "learns an averaged teacher's labels on strongly changed targets"
    views = ("source",)
    optional_views = ("shots", "target", "target_strong")
    uses_shares = True
    presets: ClassVar[Presets] = {"scratch": {"shots_weight": 0.25}}

    shares: Tensor
    """Each class's running share of the teacher's predictions, relative to an even one."""
    known: Tensor
    """The task's shares, if it has any, on the same scale."""
    guide: Guide | None = None

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.encoder, self.head)
        if known := self.task.shares:
            self.register_buffer("known", torch.tensor(known) * len(known), persistent=False)
        self.register_buffer("shares", torch.ones(self.task.num_classes))

    def learn_from(self, encoder: nn.Module, head: Head, data: TrainingSet) -> None:
        if self.config.balance and self.task.has_target:
            self.guide = find_guide(nn.Sequential(encoder, head), data)

    def stages(self) -> list[Stage]:
        labelled: tuple[View, ...] = ("source", "shots") if self.task.has_shots else ("source",)
        if not self.task.has_target:
            return [Stage("labelled", self.labelled_step, labelled)]
        share = self.config.pretrain
        everything: tuple[View, ...] = (*labelled, "target", "target_strong")
        return [
            Stage("labelled", self.labelled_step, labelled, share),
            Stage("adapt", self.step, everything, 1 - share, start=self.copy_student),
        ]

    def copy_student(self) -> None:
        self.teacher.follow(self.encoder, self.head, decay=0)

    def labelled_step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        labelled = ctx.embed(self.encoder, *self.labelled(batch))
        yield Update("encoder", "head", **self.labelled_losses(batch, *labelled))

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        labels, confident = self.pseudo_labels(batch.target, ctx)
        target, *labelled = ctx.embed(self.encoder, batch.target_strong, *self.labelled(batch))
        consistency = pseudo_label_loss(self.head(target), labels, confident)
        ramp = min(1.0, ctx.progress / config.ramp) if config.ramp else 1.0
        losses = self.labelled_losses(batch, *labelled)
        losses["consistency"] = ramp * config.consistency_weight * consistency
        if config.tpn_weight:
            tpn = tpn_loss(
                normalize(labelled[0]),
                batch.source_labels,
                normalize(target),
                self.task.num_classes,
                threshold=config.threshold,
                temperature=_TPN_TEMPERATURE,
            )
            losses["tpn"] = ramp * config.tpn_weight * (tpn.general + tpn.task)
        yield Update("encoder", "head", **losses)
        ctx.record(confident=confident.float().mean())
        self.teacher.follow(self.encoder, self.head, min(1 - 1 / (ctx.step + 1), config.decay))

    def pseudo_labels(self, target: Tensor, ctx: Context) -> PseudoLabels:
        config = self.config
        logits = ctx.embed(self.teacher, target)[0].float()
        self.shares.lerp_(logits.softmax(1).mean(0) * self.task.num_classes, 1 - _SHARE_MEMORY)
        expected = self.known if self.task.shares else self.guide.shares if self.guide else 1
        surplus = self.shares.clamp(min=1e-12) / expected
        beliefs = (logits - surplus.log().clamp(-config.balance, config.balance)).softmax(1)
        if self.guide:
            beliefs = self.guide.steer(beliefs, target, ctx)
        if self.task.shares:
            beliefs = normalize(beliefs.where(self.known > 0, 0), p=1)
        confidence, labels = beliefs.max(1)
        return PseudoLabels(labels, confidence > config.threshold)

    def labelled(self, batch: Batch) -> list[Tensor]:
        return [batch.source, batch.shots] if self.task.has_shots else [batch.source]

    def labelled_losses(
        self, batch: Batch, source: Tensor, shots: Tensor | None = None
    ) -> dict[str, Tensor]:
        losses = {"source": cross_entropy(self.head(source), batch.source_labels)}
        if shots is not None:
            weight = self.config.shots_weight
            losses["shots"] = weight * cross_entropy(self.head(shots), batch.shot_labels)
            if self.config.dsne_weight:
                old = normalize(source), batch.source_labels
                new = normalize(shots), batch.shot_labels
                both_ways = dsne_loss(*old, *new) + dsne_loss(*new, *old)
                losses["dsne"] = weight * self.config.dsne_weight * both_ways
        return losses

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        if not self.task.has_target:
            return self.encoder, self.head
        return self.teacher.encoder, cast(Head, self.teacher.head)
