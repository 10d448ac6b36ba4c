"""Rules that choose among fitted models, from their predictions."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor

_KEPT_CLASSES = 10
_ROWS_AT_ONCE = 1024


class Predictions(NamedTuple):
    """Each image's likeliest classes, best first, so that many classes take little room."""

    classes: Tensor
    probabilities: Tensor

    @classmethod
    def from_logits(cls, logits: Tensor) -> Self:
        probabilities, classes = logits.softmax(1).topk(min(_KEPT_CLASSES, logits.shape[1]))
        return cls(classes, probabilities)

    @classmethod
    def of(cls, head: Callable[[Tensor], Tensor], embeddings: Tensor) -> Self:
        return cls.joined([cls.from_logits(head(some)) for some in embeddings.split(_ROWS_AT_ONCE)])

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Self:
        return cls(*(torch.cat(columns) for columns in zip(*parts, strict=True)))

    @property
    def labels(self) -> Tensor:
        return self.classes[:, 0].long()

    @property
    def confidence(self) -> Tensor:
        return self.probabilities[:, 0]


class Rule:
    """Scores each model. The highest wins, and of equals the first."""

    images: ClassVar[str] = "target"
    """The role of the images whose predictions it is given."""
    reads_labels: ClassVar[bool] = False
    """Whether it is given their labels too."""

    @classmethod
    def is_oracle(cls) -> bool:
        """An oracle shows what a rule could reach. It must never choose what ships."""
        return cls.images == "test"

    def scores(self, models: Mapping[str, Predictions], labels: Tensor | None) -> list[float]:
        raise NotImplementedError


class First(Rule):
    """The model that the user named first."""

    def scores(self, models: Mapping[str, Predictions], labels: Tensor | None) -> list[float]:
        return [float(position == 0) for position in range(len(models))]


class Agreement(Rule):
    """The mean share of the target's images on which the other models give the same label."""

    def scores(self, models: Mapping[str, Predictions], labels: Tensor | None) -> list[float]:
        count = min(len(model.classes) for model in models.values())
        votes = torch.stack([model.labels[:count] for model in models.values()])
        others = max(1, len(votes) - 1)
        return [(int((votes == own).sum()) - count) / (count * others) for own in votes]


class Oracle(Rule):
    """Accuracy on the test images."""

    images, reads_labels = "test", True

    def scores(self, models: Mapping[str, Predictions], labels: Tensor | None) -> list[float]:
        assert labels is not None
        return [int((m.labels == labels).sum()) / len(m.labels) for m in models.values()]


RULES: dict[str, type[Rule]] = {"agreement": Agreement, "first": First, "oracle": Oracle}
