"""Did adaptation help? What the two models say about the same images, and the verdict."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from da_adapt.fit.feed import Feed
from da_adapt.fit.training import Trained
from da_adapt.judge.metrics import Predictions, accuracies, paired_difference, points
from da_data import Domain

_TARGET_IMAGES = 10_000
_SOURCE_IMAGES = 2_000


@dataclass(frozen=True)
class Comparison:
    """Both models' predictions for the images of `domain`."""

    domain: Domain
    adapted: Predictions
    baseline: Predictions | None

    @property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.domain.required_labels())

    @property
    def by_model(self) -> dict[str, Predictions]:
        """A method that is its own baseline appears once."""
        if self.baseline is None or self.baseline is self.adapted:
            return {"adapted": self.adapted}
        return {"baseline": self.baseline, "adapted": self.adapted}

    def changed(self) -> Tensor | None:
        """Flags the images on which the models differ, if there are two."""
        before = self.by_model.get("baseline")
        return None if before is None else self.adapted.labels != before.labels

    def fixed_and_broken(self) -> tuple[Tensor, Tensor] | None:
        """Flags the images that only the adapted model gets right, and only the baseline."""
        if (before := self.by_model.get("baseline")) is None:
            return None
        right, was_right = self.adapted.labels == self.labels, before.labels == self.labels
        return right & ~was_right, was_right & ~right


def compare(feed: Feed, adapted: Trained, baseline: Trained | None) -> dict[str, Comparison]:
    """By role: all of the test set and, beside a baseline, samples of the source and the target."""
    streamed = not feed.frozen and feed.plan.options.image_size > 64
    limits = {"source": _SOURCE_IMAGES // (8 if streamed else 1), "target": _TARGET_IMAGES}
    comparisons = {}
    for role, domain in feed.inputs:
        if role == "test" or (baseline and role in limits):
            chosen = feed.spread(role, limits.get(role, len(domain)))
            ours = _predict(adapted, role, chosen)
            theirs = None
            if baseline:
                theirs = ours if baseline is adapted else _predict(baseline, role, chosen)
            comparisons[role] = Comparison(domain.select(chosen), ours, theirs)
    return comparisons


def _predict(model: Trained, role: str, chosen: Tensor) -> Predictions:
    best = model.feed.run(_Best(model), role, chosen)
    return Predictions(best[:, 0].long(), best[:, 1])


class _Best(nn.Module):
    """The top class and its probability, so that a pass keeps two numbers an image."""

    def __init__(self, model: Trained):
        super().__init__()
        self.network, self.head = model.network, model.head

    def forward(self, inputs: Tensor) -> Tensor:
        embeddings = self.network(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            confidence, labels = self.head(embeddings).softmax(1).max(1)
        return torch.stack([labels.float(), confidence], 1)


def test_metrics(test: Comparison, handed_over: bool) -> dict[str, Any]:
    """Unprefixed keys describe the model that is shipped."""
    classes = test.domain.classes
    metrics = adapted = accuracies(test.adapted.labels, test.labels, classes)
    if test.baseline is None:
        return metrics
    baseline = accuracies(test.baseline.labels, test.labels, classes)
    others = {"baseline": baseline} | ({"adapted": adapted} if handed_over else {})
    metrics = dict(baseline if handed_over else adapted)
    for name, values in others.items():
        metrics |= {f"{name}_{key}": value for key, value in values.items() if key != "n"}
    return metrics


def verdict(comparisons: dict[str, Comparison], baseline_name: str) -> dict[str, Any]:
    """Compare the adapted model with the baseline. Only test labels can prove a gain."""
    test, target = comparisons.get("test"), comparisons.get("target")
    if test and (changes := test.fixed_and_broken()):
        wins, losses = (int(flags.sum()) for flags in changes)
        paired = paired_difference(wins, losses, len(test.domain))
        answer = paired.answer
        lead = {
            "better": f"The adapted model is better than {baseline_name}",
            "worse": f"The adapted model is worse than {baseline_name}",
            "cannot tell": f"The test set cannot tell the adapted model from {baseline_name}",
        }[answer]
        return {
            "answer": answer,
            "text": f"{lead}: {points(paired.estimate)} points on {len(test.domain):,} test images "
            f"(95% interval {points(paired.low)} to {points(paired.high)}).",
            "difference": paired.estimate,
            "interval": [paired.low, paired.high],
            "wins": wins,
            "losses": losses,
        }
    if target and (flags := target.changed()) is not None:
        count = int(flags.sum())
        changed = count / len(flags)
        finding = f"agree on all {len(flags):,} target images, so accuracy on them did not move."
        if count:
            finding = (
                f"differ on {count:,} of {len(flags):,} target images, so accuracy on them moved "
                f"by at most {points(changed).lstrip('+')} points, either way. "
                "`da audit` finds out which way."
            )
        return {
            "answer": "unproven",
            "text": f"No gain is proven without labels. The adapted model and {baseline_name} "
            + finding,
            "largest_change": changed,
        }
    return {
        "answer": "unproven",
        "text": "Nothing was compared: that takes a baseline other than the method itself, "
        "and a target or a test set.",
    }
