"""Results class by class. With many classes, only those that matter most are listed."""

from typing import NamedTuple

import torch
from torch import Tensor

from da_adapt.judge.evidence import Comparison
from da_adapt.judge.outcome import Outcome

_MOST_ROWS = 40
_WHOLE_MATRIX_UP_TO, _CLASSES_IN_A_PART = 32, 20


class Row(NamedTuple):
    name: str
    images: int
    by_model: dict[str, float]


class Matrix(NamedTuple):
    names: list[str]
    counts: list[list[int]]
    """If some classes are left out, a last column sums them."""


class ByClass(NamedTuple):
    labelled: bool
    """Whether rows hold test accuracy. If not, they hold shares of the target's predictions."""
    rows: list[Row]
    left_out: int
    matrices: dict[str, Matrix]


def by_class(outcome: Outcome) -> ByClass | None:
    classes = outcome.run.classes
    if test := outcome.comparisons.get("test"):
        return _against_labels(test, classes)
    if target := outcome.comparisons.get("target"):
        return _against_each_other(target, classes)
    return None


def _against_labels(test: Comparison, classes: tuple[str, ...]) -> ByClass:
    truth = test.labels
    predicted = {model: given.labels for model, given in test.by_model.items()}
    totals = truth.bincount(minlength=len(classes))
    accuracy = {
        model: truth[labels == truth].bincount(minlength=len(classes)) / totals
        for model, labels in predicted.items()
    }
    matrices = _matrices(truth, predicted, classes)
    return ByClass(True, *_rows(classes, totals, accuracy, totals > 0), matrices)


def _against_each_other(target: Comparison, classes: tuple[str, ...]) -> ByClass:
    predicted = {model: given.labels for model, given in target.by_model.items()}
    counts = {model: labels.bincount(minlength=len(classes)) for model, labels in predicted.items()}
    shares = {model: count / len(target.adapted.classes) for model, count in counts.items()}
    before = predicted.pop("baseline", None)
    matrices = {} if before is None else _matrices(before, predicted, classes)
    everything = torch.ones(len(classes), dtype=torch.bool)
    return ByClass(False, *_rows(classes, counts["adapted"], shares, everything), matrices)


def _rows(
    classes: tuple[str, ...], images: Tensor, values: dict[str, Tensor], present: Tensor
) -> tuple[list[Row], int]:
    listed = {model: value.tolist() for model, value in values.items()}
    rows = [
        Row(classes[i], int(images[i]), {model: value[i] for model, value in listed.items()})
        for i in present.nonzero()[:, 0].tolist()
    ]
    if len(rows) > _MOST_ROWS:
        # The largest changes, then the lowest values.
        rows.sort(
            key=lambda r: (
                min(r.by_model.values()) - max(r.by_model.values()),
                r.by_model["adapted"],
            )
        )
    return sorted(rows[:_MOST_ROWS], key=_worst_first), len(rows[_MOST_ROWS:])


def _worst_first(row: Row) -> tuple[float, float]:
    now = row.by_model["adapted"]
    return min(0.0, now - row.by_model.get("baseline", now)), now


def _matrices(
    truth: Tensor, predicted: dict[str, Tensor], classes: tuple[str, ...]
) -> dict[str, Matrix]:
    """Over the same classes, so that they can be compared cell by cell."""
    shown = torch.arange(len(classes))
    if len(classes) > _WHOLE_MATRIX_UP_TO:
        confused = torch.cat(
            [side[labels != truth] for labels in predicted.values() for side in (truth, labels)]
        )
        ranked = confused.bincount(minlength=len(classes)).argsort(descending=True, stable=True)
        shown = ranked[:_CLASSES_IN_A_PART].sort().values
    size = len(shown)
    place = torch.full((len(classes),), size).index_put_((shown,), torch.arange(size))
    columns = size + (size < len(classes))
    matrices = {}
    for model, labels in predicted.items():
        cells = (place[truth] * (size + 1) + place[labels]).bincount(minlength=(size + 1) ** 2)
        counts = cells.view(size + 1, size + 1)[:size, :columns]
        matrices[model] = Matrix([classes[i] for i in shown.tolist()], counts.tolist())
    return matrices
