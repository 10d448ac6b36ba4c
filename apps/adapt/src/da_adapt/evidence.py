"""Did adaptation help? What the two models say about the same images, and the verdict."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from da_adapt.feed import Feed
from da_adapt.metrics import Predictions, accuracies, paired_difference
from da_adapt.training import Trained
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


def compare(feed: Feed, adapted: Trained, baseline: Trained | None) -> dict[str, Comparison]:
    """By role: all of the test set and, beside a baseline, samples of the source and the target."""
    streamed = not feed.frozen and feed.plan.options.image_size > 64
    limits = {"source": _SOURCE_IMAGES // (8 if streamed else 1), "target": _TARGET_IMAGES}
    comparisons = {}
    for role, domain in feed.inputs:
        if role == "test" or (baseline and role in limits):
            chosen = feed.spread(role, limits.get(role, len(domain)))
            ours = _predict(feed, adapted, role, chosen)
            theirs = (
                ours if baseline is adapted else baseline and _predict(feed, baseline, role, chosen)
            )
            comparisons[role] = Comparison(domain.select(chosen), ours, theirs)
    return comparisons


def _predict(feed: Feed, model: Trained, role: str, chosen: Tensor) -> Predictions:
    best = feed.run(_Best(model), role, chosen)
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
    if test and test.baseline:
        right, was_right = test.adapted.labels == test.labels, test.baseline.labels == test.labels
        wins, losses = int((right & ~was_right).sum()), int((was_right & ~right).sum())
        difference, low, high = paired_difference(wins, losses, len(right))
        answer = "better" if low > 0 else "worse" if high < 0 else "cannot tell"
        lead = {
            "better": f"The adapted model is better than {baseline_name}",
            "worse": f"The adapted model is worse than {baseline_name}",
            "cannot tell": f"The test set cannot tell the adapted model from {baseline_name}",
        }[answer]
        return {
            "answer": answer,
            "text": f"{lead}: {100 * difference:+.1f} points on {len(right):,} test images "
            f"(95% interval {100 * low:+.1f} to {100 * high:+.1f}).",
            "difference": difference,
            "interval": [low, high],
            "wins": wins,
            "losses": losses,
        }
    if target and target.baseline:
        changed = float((target.adapted.labels != target.baseline.labels).float().mean())
        return {
            "answer": "unproven",
            "text": f"No gain is proven without labels. The adapted model and {baseline_name} "
            f"differ on {100 * changed:.1f}% of {len(target.domain):,} target images, so accuracy "
            f"on them moved by at most {100 * changed:.1f} points, either way. "
            "`da audit` finds out which way.",
            "largest_change": changed,
        }
    return {
        "answer": "unproven",
        "text": "Nothing was compared: that takes a baseline, and a target or a test set.",
    }
