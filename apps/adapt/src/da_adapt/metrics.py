"""Accuracy, and the paired comparison of two models."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_Z_95 = 1.959964


class Predictions(NamedTuple):
    labels: Tensor
    confidence: Tensor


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


def paired_difference(wins: int, losses: int, count: int) -> tuple[float, float, float]:
    """The difference in accuracy over `count` shared images, and its 95% interval.

    The interval is Agresti and Min's: Wald's, with half an image added to each of the four cells.
    """
    better, worse, total = wins + 0.5, losses + 0.5, count + 2
    centre = (better - worse) / total
    margin = _Z_95 * math.sqrt(better + worse - (better - worse) ** 2 / total) / total
    return (wins - losses) / count, max(-1.0, centre - margin), min(1.0, centre + margin)
