"""The default: a teacher labels the target, and TPN and d-SNE draw the domains together."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from da_backbones import Head
from da_losses import dsne_loss, pseudo_label_loss, tpn_loss
from da_train.clusters import ClusterLabels
from da_train.context import Context
from da_train.method import Batch, Method, Stage, TrainingSet, Update, View
from da_train.teacher import Teacher


@dataclass(frozen=True)
class AutoConfig:
    pretrain: float = 0.2
    ramp: float = 0.2
    threshold: float = 0.6
    decay: float = 0.98
    tpn_weight: float = 0.3
    dsne_weight: float = 0.1
    balance: float = 3.0
    separate: bool = False
    own: bool = False
    fade: float = 0.0
    weight: float = 1.0
    clusters: float = 0.0


class Auto(Method[AutoConfig]):
    Config = AutoConfig
    summary = "the default: a teacher's labels, TPN's alignment and, given shots, d-SNE"
    views = ("source",)
    optional_views = ("shots", "target", "target_strong")

    shares: Tensor

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.encoder, self.head, own_statistics=self.config.own)
        self.register_buffer("shares", torch.ones(self.task.num_classes))

    def prepare(self, data: TrainingSet) -> None:
        if not (self.config.clusters and self.task.has_target):
            return
        source, target = data.embed(self.encoder, "source"), data.embed(self.encoder, "target")
        shots = None
        if self.task.has_shots:
            shots = data.embed(self.encoder, "shots"), data.labels("shots")
        labeller = ClusterLabels(
            source, data.labels("source"), target, self.task.num_classes, shots
        )
        self.clusters = Teacher(self.encoder, labeller)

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
        embeddings = ctx.embed(self.encoder, batch.source, *self.shots(batch))
        yield Update("encoder", "head", **self.labelled_losses(batch, *embeddings))

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        (taught,) = ctx.embed(self.teacher, batch.target)
        beliefs = self.balanced(taught, ctx).softmax(1)
        if config.clusters:
            (clustered,) = ctx.embed(self.clusters, batch.target)
            beliefs = beliefs.lerp(clustered.float(), config.clusters * self.clusters.head.trust)
        confidence, labels = beliefs.max(1)
        confident = confidence > config.threshold
        if config.separate:
            (source,) = ctx.embed(self.encoder, batch.source)
            target, *shots = ctx.embed(self.encoder, batch.target_strong, *self.shots(batch))
        else:
            source, target, *shots = ctx.embed(
                self.encoder, batch.source, batch.target_strong, *self.shots(batch)
            )
        ramp = min(1.0, ctx.progress / config.ramp)
        losses = self.labelled_losses(batch, source, *shots)
        losses["target"] = (
            config.weight * ramp * pseudo_label_loss(self.head(target), labels, confident)
        )
        if config.tpn_weight:
            terms = tpn_loss(
                normalize(source),
                batch.source_labels,
                normalize(target),
                self.task.num_classes,
                temperature=0.2,
            )
            losses["tpn"] = ramp * config.tpn_weight * (terms.general + terms.task)
        yield Update("encoder", "head", **losses)
        ctx.record(confident=confident.float().mean())
        self.teacher.follow(self.encoder, self.head, config.decay)

    def balanced(self, logits: Tensor, ctx) -> Tensor:
        self.shares.lerp_(logits.float().softmax(1).mean(0) * self.task.num_classes, 0.02)
        cap = self.config.balance
        return (
            logits - (1 - self.config.fade * ctx.progress) * self.shares.clamp(1 / cap, cap).log()
        )

    def shots(self, batch: Batch) -> list[Tensor]:
        return [batch.shots] if self.task.has_shots else []

    def labelled_losses(
        self, batch: Batch, source: Tensor, shots: Tensor | None = None
    ) -> dict[str, Tensor]:
        losses = {"source": cross_entropy(self.head(source), batch.source_labels)}
        if shots is not None:
            ours = normalize(source), batch.source_labels
            theirs = normalize(shots), batch.shot_labels
            neighbours = dsne_loss(*ours, *theirs) + dsne_loss(*theirs, *ours)
            losses["shots"] = cross_entropy(self.head(shots), batch.shot_labels)
            losses["dsne"] = self.config.dsne_weight * neighbours
        return losses

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        if not self.task.has_target:
            return self.encoder, self.head
        return self.teacher.encoder, cast(Head, self.teacher.head)
