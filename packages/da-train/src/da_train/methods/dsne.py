"""d-SNE (Xu et al., CVPR 2019): one network for both domains, aligned through a few labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeVar

from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from da_losses import dsne_likelihood_loss, dsne_loss
from da_train.context import Context
from da_train.method import Batch, Method, Update, View


@dataclass(frozen=True)
class DSNEConfig:
    alpha: float = 0.25
    margin: float = 1.0
    form: Literal["hinge", "likelihood"] = "hinge"
    normalize: bool = True
    updates: Literal["joint", "alternating", "target"] = "joint"
    """`alternating` is the authors' digit schedule: an update for each direction. `target` is
    their photo schedule: the target's direction alone. `joint` sums both in one update."""


ConfigT = TypeVar("ConfigT", bound=DSNEConfig)


class DSNEBase(Method[ConfigT]):
    views: ClassVar[tuple[View, ...]] = ("source", "shots")

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        both: tuple[str, ...] = ("source", "shots")
        schedule = {"joint": [both], "alternating": [both[:1], both[1:]], "target": [both[1:]]}
        for anchors in schedule[self.config.updates]:
            source, shots = ctx.embed(self.encoder, batch.source, batch.shots)
            yield Update("encoder", "head", **self.losses(batch, source, shots, anchors))

    def losses(
        self, batch: Batch, source: Tensor, shots: Tensor, anchors: tuple[str, ...]
    ) -> dict[str, Tensor]:
        """(1 − α)·cross-entropy + α·d-SNE, for each domain that serves as the anchors."""
        alpha = self.config.alpha
        domains = {"source": (source, batch.source_labels), "shots": (shots, batch.shot_labels)}
        losses = {}
        for name in anchors:
            own, labels = domains[name]
            others = domains["shots" if name == "source" else "source"]
            losses[name] = (1 - alpha) * cross_entropy(self.head(own), labels)
            losses[f"{name}_dsne"] = alpha * self.neighbour_loss(own, labels, *others)
        return losses

    def neighbour_loss(
        self, anchors: Tensor, labels: Tensor, candidates: Tensor, candidate_labels: Tensor
    ) -> Tensor:
        if self.config.normalize:
            anchors, candidates = normalize(anchors), normalize(candidates)
        if self.config.form == "likelihood":
            return dsne_likelihood_loss(anchors, labels, candidates, candidate_labels)
        return dsne_loss(anchors, labels, candidates, candidate_labels, self.config.margin)


class DSNE(DSNEBase[DSNEConfig]):
    Config = DSNEConfig
    summary = "few-shot: each image's farthest classmate in the other domain comes nearest"
