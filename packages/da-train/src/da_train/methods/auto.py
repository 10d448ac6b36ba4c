"""The default: a teacher labels the target, while TPN and d-SNE draw the domains together.

All domains share one pass, so that a target with missing classes cannot skew BatchNorm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from da_backbones import Head
from da_losses import PseudoLabels, dsne_loss, pseudo_label_loss, tpn_loss
from da_train.clusters import ClusterLabels
from da_train.context import Context
from da_train.method import Batch, Method, Stage, TrainingSet, Update, View
from da_train.teacher import Teacher

_TPN_TEMPERATURE = 0.2
_SHARE_MEMORY = 0.98
_THRESHOLD_WITHOUT_TRUST = 0.9
"""Where clusters add nothing, a pretrained model is near its best and doubtful labels harm."""


@dataclass(frozen=True)
class AutoConfig:
    pretrain: float = 0.03
    """The share of the steps on labelled images alone."""
    ramp: float = 0.4
    """The share of the remaining steps over which the target's losses grow to full weight."""
    consistency_weight: float = 1.0
    tpn_weight: float = 0.6
    dsne_weight: float = 0.1
    threshold: float = 0.6
    decay: float = 0.98
    """Of the teacher, which is what ships."""
    balance: float = 1.1
    """The most that a class's logit moves against its estimated share of the target. It keeps a
    class from starving; 0 is safer if some are known to be absent."""
    clusters: float = 0.0
    """The weight of `ClusterLabels` beside the teacher; for pretrained encoders."""


class Auto(Method[AutoConfig]):
    Config = AutoConfig
    summary = "the default: a teacher's labels, TPN's alignment and, given shots, d-SNE"
    views = ("source",)
    optional_views = ("shots", "target", "target_strong")

    shares: Tensor
    """Each class's running share of the teacher's predictions, relative to an even one."""

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.encoder, self.head)
        self.register_buffer("shares", torch.ones(self.task.num_classes))

    def prepare(self, data: TrainingSet) -> None:
        if not (self.config.clusters and self.task.has_target):
            return
        source, target = data.embed(self.encoder, "source"), data.embed(self.encoder, "target")
        shots = None
        if self.task.has_shots:
            shots = data.embed(self.encoder, "shots"), data.labels("shots")
        labels = ClusterLabels(source, data.labels("source"), target, self.task.num_classes, shots)
        self.clusters = Teacher(self.encoder, labels)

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
        tpn = tpn_loss(
            normalize(labelled[0]),
            batch.source_labels,
            normalize(target),
            self.task.num_classes,
            threshold=config.threshold,
            temperature=_TPN_TEMPERATURE,
        )
        ramp = min(1.0, ctx.progress / config.ramp) if config.ramp else 1.0
        yield Update(
            "encoder",
            "head",
            **self.labelled_losses(batch, *labelled),
            consistency=ramp * config.consistency_weight * consistency,
            tpn=ramp * config.tpn_weight * (tpn.general + tpn.task),
        )
        ctx.record(confident=confident.float().mean())
        self.teacher.follow(self.encoder, self.head, min(1 - 1 / (ctx.step + 1), config.decay))

    def pseudo_labels(self, target: Tensor, ctx: Context) -> PseudoLabels:
        config = self.config
        logits = ctx.embed(self.teacher, target)[0].float()
        self.shares.lerp_(logits.softmax(1).mean(0) * self.task.num_classes, 1 - _SHARE_MEMORY)
        beliefs = (logits - self.shares.log().clamp(-config.balance, config.balance)).softmax(1)
        threshold: float | Tensor = config.threshold
        if config.clusters:
            (clustered,) = ctx.embed(self.clusters, target)
            trust = self.clusters.head.get_buffer("trust")
            beliefs = beliefs.lerp(clustered.float(), config.clusters * trust)
            threshold = trust * config.threshold + (1 - trust) * _THRESHOLD_WITHOUT_TRUST
        confidence, labels = beliefs.max(1)
        return PseudoLabels(labels, confidence > threshold)

    def labelled(self, batch: Batch) -> list[Tensor]:
        return [batch.source, batch.shots] if self.task.has_shots else [batch.source]

    def labelled_losses(
        self, batch: Batch, source: Tensor, shots: Tensor | None = None
    ) -> dict[str, Tensor]:
        losses = {"source": cross_entropy(self.head(source), batch.source_labels)}
        if shots is not None:
            old, new = (
                (normalize(source), batch.source_labels),
                (normalize(shots), batch.shot_labels),
            )
            losses["shots"] = cross_entropy(self.head(shots), batch.shot_labels)
            losses["dsne"] = self.config.dsne_weight * (
                dsne_loss(*old, *new) + dsne_loss(*new, *old)
            )
        return losses

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        if not self.task.has_target:
            return self.encoder, self.head
        return self.teacher.encoder, cast(Head, self.teacher.head)
