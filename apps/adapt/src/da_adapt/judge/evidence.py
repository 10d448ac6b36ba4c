"""Did adaptation help? What the two models say about the same images, and the verdict."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from da_adapt.judge.metrics import accuracies, paired_difference, points
from da_adapt.judge.wording import comparison_text
from da_adapt.run.candidate import Candidate
from da_adapt.run.saved import SavedRun
from da_train.selection import Predictions


@dataclass(frozen=True)
class Comparison:
    """Both models' predictions for some images of a role, of which there are `total`."""

    role: str
    total: int
    truth: Tensor | None
    adapted: Predictions
    baseline: Predictions | None
    positions: Tensor
    """Of those images, in the role."""

    @property
    def labels(self) -> Tensor:
        assert self.truth is not None
        return self.truth[self.positions]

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


def compare(run: SavedRun, candidate: Candidate, guide: bool = False) -> dict[str, Comparison]:
    """By role: `candidate` beside its baseline, or beside its `guide`, if it has one.

    A test image that is also in the target, and was labelled there to teach, is left out.
    """
    other = candidate.guide if guide else candidate.baseline
    before = run.candidates[other].outputs.predictions if other else {}
    found = {}
    for role, after in candidate.outputs.predictions.items():
        count = min(len(after.classes), len(before.get(role, after).classes))
        positions, total = torch.arange(count), run.size(role)
        if role == "test" and run.taught_images:
            fair = torch.tensor([image not in run.taught_images for image in run.ids(role)])
            positions, total = positions[fair[positions]], int(fair.sum())
        adapted, baseline = (
            of and Predictions(*(part[positions] for part in of))
            for of in (after, before.get(role))
        )
        if adapted and total:
            baseline = adapted if other == candidate.name else baseline
            found[role] = Comparison(role, total, run.labels(role), adapted, baseline, positions)
    return found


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


def verdict(
    comparisons: dict[str, Comparison], baseline_name: str | None, audit: dict[str, Any] | None
) -> dict[str, Any]:
    """Compare the adapted model with the baseline. Only labels can prove a gain."""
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
    if audit and baseline_name and "comparison" in audit:
        keys = ("answer", "difference", "interval", "wins", "losses")
        text = comparison_text(audit, baseline_name)
        return {key: audit["comparison"][key] for key in keys} | {"text": text}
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
