"""The verdict on a scale, and the checks that need no labels."""

from typing import Any, NamedTuple

from da_adapt.report.charts import ticks

ROLES = {
    "source": "source",
    "target": "target",
    "shots": "labelled target",
    "test": "test",
    "other": "test, of no known class",
}
_SIGNALS = {
    "confidence": (
        "Confidence on the target",
        "{:.1%}",
        "How sure the model is, on average. It can be sure and wrong.",
    ),
    "effective_classes": (
        "Variety of answers",
        "{:.1f}",
        "As a number of equally common classes. A fall means that a few classes took over.",
    ),
    "source_accuracy": (
        "Accuracy on the source",
        "{:.1%}",
        "On training images. A fall means that the model forgot what the classes are.",
    ),
}


class Scale(NamedTuple):
    """Positions, in percent of a line whose middle is no change."""

    low: float
    high: float
    estimate: float | None
    ticks: list[tuple[float, str]]


class SignalRow(NamedTuple):
    name: str
    baseline: str
    adapted: str
    note: str


def verdict_scale(verdict: dict[str, Any]) -> Scale | None:
    if "interval" in verdict:
        low, high = verdict["interval"]
    elif verdict.get("largest_change"):
        low, high = -verdict["largest_change"], verdict["largest_change"]
    else:
        return None
    marks = ticks(-max(-low, high), max(-low, high))

    def place(value: float) -> float:
        return round(50 + 46 * value / marks[-1], 2)

    return Scale(
        place(low),
        place(high),
        place(verdict["difference"]) if "difference" in verdict else None,
        [(place(mark), f"{100 * mark:+g}" if mark else "0") for mark in marks],
    )


def signal_rows(signals: dict[str, Any], trained: bool) -> list[SignalRow]:
    """Every number that both models have. One without a description goes by its key."""
    rows = []
    for key, value in signals.items():
        if key == "source_accuracy" and not trained:
            continue  # A solver's model is made for the target alone, so a fall means nothing.
        if isinstance(before := signals.get(f"baseline_{key}"), float):
            name, style, note = _SIGNALS.get(
                key, (key.replace("_", " ").capitalize(), "{:.3g}", "")
            )
            rows.append(SignalRow(name, style.format(before), style.format(value), note))
    return rows
