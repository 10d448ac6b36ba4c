"""What can be said of an adapted model without any target label."""

from typing import Any

import torch
from torch import Tensor

from da_adapt.judge.evidence import Comparison

WARNINGS = ("collapse", "forgetting", "doubt")


def label_free_signals(
    comparisons: dict[str, Comparison], classes: tuple[str, ...]
) -> dict[str, Any]:
    source, target = comparisons.get("source"), comparisons.get("target")
    if not (target and target.baseline):
        return {}
    signals: dict[str, Any] = {
        "changed": _share(target.adapted.labels != target.baseline.labels),
        "images": len(target.adapted.classes),
    }
    if source and source.baseline:
        signals["source_accuracy"] = _share(source.adapted.labels == source.labels)
        signals["baseline_source_accuracy"] = _share(source.baseline.labels == source.labels)
    for prefix, on_target in {"": target.adapted, "baseline_": target.baseline}.items():
        shares = torch.bincount(on_target.labels, minlength=len(classes)) / len(
            target.adapted.classes
        )
        signals |= {
            f"{prefix}confidence": float(on_target.confidence.mean()),
            f"{prefix}effective_classes": float(torch.special.entr(shares).sum().exp()),
            f"{prefix}class_shares": dict(zip(classes, shares.tolist(), strict=True)),
        }
    return signals


def warnings_from(signals: dict[str, Any], shares_given: bool) -> dict[str, str]:
    """Signs that adaptation failed, by name."""
    if not signals:
        return {}
    found = {}
    used, used_before = signals["effective_classes"], signals["baseline_effective_classes"]
    if used < 0.6 * used_before and not shares_given:
        found["collapse"] = (
            f"its target predictions collapsed onto about {used:.1f} classes, "
            f"against the baseline's {used_before:.1f}"
        )
    known, known_before = signals["source_accuracy"], signals["baseline_source_accuracy"]
    if known < known_before - 0.1:
        found["forgetting"] = (
            f"its source accuracy fell to {known:.0%}, from the baseline's {known_before:.0%}"
        )
    sure, sure_before = signals["confidence"], signals["baseline_confidence"]
    if sure < sure_before - 0.1:
        found["doubt"] = (
            f"its confidence on the target fell to {sure:.0%}, "
            f"from the baseline's {sure_before:.0%}"
        )
    return found


def _share(flags: Tensor) -> float:
    return float(flags.float().mean())
