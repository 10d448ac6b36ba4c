"""Transferrable Prototypical Networks (Pan et al., CVPR 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import nn
from torch.nn.functional import cross_entropy

from da_backbones import Head, PrototypeSet
from da_losses import tpn_loss
from da_train.batch_norm import on_batch_statistics, statistics_kept
from da_train.context import Context
from da_train.method import Batch, Method, Presets, Share, Stage, TrainingSet, Update
from da_train.prototypes import PrototypeMemory, prototype_head


@dataclass(frozen=True)
class TPNConfig:
    alpha: float = 1.0
    """The weight of the class-level loss, Eq. 5."""
    beta: float = 1.0
    """The weight of the sample-level loss, Eq. 7."""
    kernel: Literal["linear", "gaussian"] = "linear"
    threshold: Share = 0.6
    temperature: float = 1.0
    pretrain: Share = 0.1
    """The share of the steps on the source alone."""
    separate_passes: bool = False
    """Whether BatchNorm normalises each domain by itself. It keeps the target's statistics."""
    prototypes: PrototypeSet = "combined"
    """The set that classifies."""


class TPN(Method[TPNConfig]):
    Config = TPNConfig
    summary = "aligns the two domains' class prototypes, and the scores that they give"
    # The scores and the class-level loss both depend on the embedding's length.
    presets: ClassVar[Presets] = {
        "scratch": {"radius": 1.4, "temperature": 0.2, "pretrain": 0.4},
        "frozen": {"radius": 1.0, "temperature": 0.14, "feature_dropout": 0.0},
        "fine-tuning": {
            "radius": 1.0,
            # Sharp scores teach the first errors. But with soft ones, a class whose targets all
            # fall under a threshold is never aligned, and with many classes none is.
            "temperature": 0.3,
            "threshold": 0.0,
            "feature_dropout": 0.0,
            # In a shared pass, a distant target can fall nearest one prototype, and stay there.
            "separate_passes": True,
            "freeze_batch_norm": False,
            "backbone_lr_factor": 0.05,
        },
    }
    terms: tuple[str, ...] = ("general", "task")

    def build(self) -> None:
        self.memory = PrototypeMemory(self.task)

    def stages(self) -> list[Stage]:
        share = self.config.pretrain
        return [
            Stage("pretrain", self.source_step, ("source",), share),
            Stage("adapt", self.step, self.views, 1 - share),
        ]

    def source_step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        (source,) = ctx.embed(self.encoder, batch.source)
        scores = self.memory.source_scores(source, batch.source_labels, self.config.temperature)
        yield Update("encoder", source=cross_entropy(scores, batch.source_labels))
        self.memory.learn_source(source, batch.source_labels)

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        config = self.config
        if config.separate_passes:
            with statistics_kept(self.encoder):
                (source,) = ctx.embed(self.encoder, batch.source)
            (target,) = ctx.embed(self.encoder, batch.target)
        else:
            source, target = ctx.embed(self.encoder, batch.source, batch.target)
        terms = tpn_loss(
            source,
            batch.source_labels,
            target,
            self.task.num_classes,
            config.kernel,
            threshold=config.threshold,
            temperature=config.temperature,
            memory=self.memory.recall(),
        )
        weighted = {"general": config.alpha * terms.general, "task": config.beta * terms.task}
        yield Update("encoder", source=terms.source, **{n: weighted[n] for n in self.terms})
        self.memory.learn_source(source, batch.source_labels)
        self.memory.learn_target(target, config.temperature, config.threshold)

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        config = self.config
        for_source = on_batch_statistics(self.encoder) if config.separate_passes else self.encoder
        return self.encoder, prototype_head(
            data.embed(for_source, "source"),
            data.labels("source"),
            data.embed(self.encoder, "target"),
            self.task.num_classes,
            config.temperature,
            config.threshold,
            config.prototypes,
        )


class TPNGeneral(TPN):
    summary = "tpn with the class-level loss alone"
    terms = ("general",)


class TPNTask(TPN):
    summary = "tpn with the sample-level loss alone"
    terms = ("task",)
