"""d-SNE (Xu et al., CVPR 2019): one network for both domains, aligned through a few labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from da_losses import dsne_likelihood_loss, dsne_loss
from da_train.context import Context
from da_train.method import Batch, Method, Presets, Update, View


@dataclass(frozen=True)
class DSNEConfig:
    alpha: float = 0.25
    margin: float = 1.0
    form: Literal["hinge", "likelihood"] = "hinge"
    normalize: bool = True
    updates: Literal["joint", "alternating", "target"] = "joint"
    """`alternating` is the authors' digit schedule: an update for each direction. `target` is
    their photo schedule: the target's direction alone. `joint` sums both in one update."""


_ANCHORS: dict[str, list[tuple[str, ...]]] = {
    "joint": [("source", "shots")],
    "alternating": [("source",), ("shots",)],
    "target": [("shots",)],
}


class DSNEBase[ConfigT: DSNEConfig](Method[ConfigT]):
    views: ClassVar[tuple[View, ...]] = ("source", "shots")

    @property
    def anchors_by_update(self) -> Sequence[tuple[str, ...]]:
        return _ANCHORS[self.config.updates]

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        for anchors in self.anchors_by_update:
            source, shots = ctx.embed(self.encoder, batch.source, batch.shots)
            yield Update("encoder", "head", **self.losses(batch, source, shots, anchors))

    def losses(
        self, batch: Batch, source: Tensor, shots: Tensor, anchors: tuple[str, ...]
    ) -> dict[str, Tensor]:
        """(1 − α)·cross-entropy + α·d-SNE, for each domain that serves as the anchors."""
        alpha = self.config.alpha
        both, labels = torch.cat([source, shots]), (batch.source_labels, batch.shot_labels)
        logits = self.head(both).chunk(2)
        points = (normalize(both) if self.config.normalize else both).chunk(2)
        losses = {}
        for name in anchors:
            own, other = (0, 1) if name == "source" else (1, 0)
            neighbours = self.neighbour_loss(points[own], labels[own], points[other], labels[other])
            losses[name] = (1 - alpha) * cross_entropy(logits[own], labels[own])
            losses[f"{name}_dsne"] = alpha * neighbours
        return losses

    def neighbour_loss(
        self, anchors: Tensor, labels: Tensor, candidates: Tensor, candidate_labels: Tensor
    ) -> Tensor:
        if self.config.form == "likelihood":
            return dsne_likelihood_loss(anchors, labels, candidates, candidate_labels)
        return dsne_loss(anchors, labels, candidates, candidate_labels, self.config.margin)


class DSNE(DSNEBase[DSNEConfig]):
    Config = DSNEConfig
    presets: ClassVar[Presets] = {
        "scratch": {
            # A new network's hardest pairs are all in the wrong order. On a sphere, the cheapest
            # cure gives every image one direction, where the hinge then teaches nothing.
            "normalize": False,
            "radius": None,
            "margin": 10.0,
            "alpha": 0.5,
            # With little decay it learns the few shots by heart.
            "lr": 3e-3,
            "weight_decay": 1.5,
        }
    }
    summary = "few-shot: each image's farthest classmate in the other domain comes nearest"
