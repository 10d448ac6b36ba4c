"""Accuracy, and the paired comparison of two models."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from da_train.audit import Z_95
from da_train.risk import UNFAMILIAR_FROM


class Difference(NamedTuple):
    """The adapted model's accuracy less the baseline's, with its 95% interval."""

    estimate: float
    low: float
    high: float

    @property
    def answer(self) -> Literal["better", "worse", "cannot tell"]:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "cannot tell"


def points(share: float) -> str:
    """A signed share in percentage points. A bound that decides an answer never prints as zero."""
    return f"{100 * share:+.1g}" if 0 < abs(share) < 0.001 else f"{100 * share:+.1f}"


def accuracies(predicted: Tensor, labels: Tensor, classes: Sequence[str]) -> dict[str, Any]:
    """Overall and per-class accuracy, from 0 to 1. Classes with no image are left out."""
    totals = torch.bincount(labels, minlength=len(classes)).tolist()
    hits = torch.bincount(labels[predicted == labels], minlength=len(classes)).tolist()
    per_class = {
        name: hit / total for name, hit, total in zip(classes, hits, totals, strict=True) if total
    }
    return {
        "accuracy": sum(hits) / len(labels),
        "mean_class_accuracy": sum(per_class.values()) / len(per_class),
        "per_class": per_class,
        "n": len(labels),
    }


def told_apart(known: Tensor, other: Tensor) -> dict[str, Any]:
    """How well `unfamiliar` scores tell images of no known class from those of one."""
    ordered = known.sort().values
    below = sum(torch.searchsorted(ordered, other, right=side) for side in (False, True))
    return {
        "n": len(other),
        "auroc": float(torch.as_tensor(below).double().mean()) / (2 * len(known)),
        "flagged": float((other >= UNFAMILIAR_FROM).double().mean()),
        "known_flagged": float((known >= UNFAMILIAR_FROM).double().mean()),
    }


def other_text(other: dict[str, Any]) -> str:
    if "auroc" not in other:
        return f"{other['n']:,} images of no known class were left out."
    return (
        f"Of {other['n']:,} images of no known class, {other['flagged']:.0%} are flagged as "
        f"unfamiliar, against {other['known_flagged']:.0%} of the rest "
        f"(AUROC {other['auroc']:.2f})."
    )


def paired_difference(wins: int, losses: int, count: int) -> Difference:
    """The difference in accuracy over `count` shared images, and its 95% interval.

    The interval is Agresti and Min's: Wald's, with half an image added to each of the four cells.
    """
    better, worse, total = wins + 0.5, losses + 0.5, count + 2
    centre = (better - worse) / total
    margin = Z_95 * math.sqrt(better + worse - (better - worse) ** 2 / total) / total
    return Difference(
        (wins - losses) / count, max(-1.0, centre - margin), min(1.0, centre + margin)
    )
