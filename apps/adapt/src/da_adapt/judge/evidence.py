"""Did adaptation help? What the two models say about the same images, and the verdict."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from da_adapt.judge.metrics import accuracies, paired_difference, points
from da_adapt.run.candidate import Candidate
from da_adapt.run.saved import SavedRun
from da_train.selection import Predictions


@dataclass(frozen=True)
class Comparison:
    """Both models' predictions for the first images of a role, of which there are `total`."""

    role: str
    total: int
    truth: Tensor | None
    adapted: Predictions
    baseline: Predictions | None

    @property
    def labels(self) -> Tensor:
        assert self.truth is not None
        return self.truth[: len(self.adapted.classes)]

    @property
    def images(self) -> str:
        return images_compared(len(self.adapted.classes), self.total, self.role)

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


def images_compared(count: int, total: int, role: str) -> str:
    return f"{count:,} {role} images" + f" (a sample of the {total:,})" * (count < total)


def compare(run: SavedRun, candidate: Candidate) -> dict[str, Comparison]:
    """By role: `candidate` beside its baseline, if it has one."""
    before = run.candidates[candidate.baseline].outputs.predictions if candidate.baseline else {}
    return {
        role: Comparison(role, run.size(role), run.labels(role), after, before.get(role))
        for role, after in candidate.outputs.predictions.items()
    }


def test_metrics(test: Comparison, classes: tuple[str, ...], handed_over: bool) -> dict[str, Any]:
    """Unprefixed keys describe the model that is shipped."""
    metrics = adapted = accuracies(test.adapted.labels, test.labels, classes)
    if test.baseline is None:
        return metrics
    baseline = accuracies(test.baseline.labels, test.labels, classes)
    others = {"baseline": baseline} | ({"adapted": adapted} if handed_over else {})
    metrics = dict(baseline if handed_over else adapted)
    for name, values in others.items():
        metrics |= {f"{name}_{key}": value for key, value in values.items() if key != "n"}
    return metrics


def verdict(comparisons: dict[str, Comparison], baseline_name: str | None) -> dict[str, Any]:
    """Compare the adapted model with the baseline. Only test labels can prove a gain."""
    test, target = comparisons.get("test"), comparisons.get("target")
    if test and (changes := test.fixed_and_broken()):
        wins, losses = (int(flags.sum()) for flags in changes)
        paired = paired_difference(wins, losses, test.total)
        answer = paired.answer
        lead = {
            "better": f"The adapted model is better than {baseline_name}",
            "worse": f"The adapted model is worse than {baseline_name}",
            "cannot tell": f"The test set cannot tell the adapted model from {baseline_name}",
        }[answer]
        return {
            "answer": answer,
            "text": f"{lead}: {points(paired.estimate)} points on {test.images} "
            f"(95% interval {points(paired.low)} to {points(paired.high)}).",
            "difference": paired.estimate,
            "interval": [paired.low, paired.high],
            "wins": wins,
            "losses": losses,
        }
    if target and (flags := target.changed()) is not None:
        count = int(flags.sum())
        changed = count / len(flags)
        finding = f"agree on all {target.images}, so accuracy on them did not move."
        if count:
            finding = (
                f"differ on {count:,} of {target.images}, so accuracy on them moved "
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
