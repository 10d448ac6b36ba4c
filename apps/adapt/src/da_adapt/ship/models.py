"""A run's `model/` and `baseline/`: complete folders, each with its card."""

from typing import Any

from da_adapt.judge.outcome import Outcome
from da_adapt.ship.card import write_card


def write_models(outcome: Outcome, before: dict[str, Any] | None = None) -> None:
    """`before` is an earlier metrics.json, whose weights are in place and need no second copy."""
    run, metrics = outcome.run, outcome.metrics
    rows = {row["name"]: row for row in metrics["candidates"]}
    for folder, name in _folders(metrics).items():
        candidate, path = run.candidates[name], run.path / folder
        results = {k: v for k, v in rows[name].items() if k in ("accuracy", "mean_class_accuracy")}
        if results and name == outcome.adapted.name and "baseline_accuracy" in metrics:
            results["baseline_accuracy"] = metrics["baseline_accuracy"]
        info = {"baseline_method": metrics["baseline_method"], "results": results}
        if folder == "model" and "audit" in metrics:
            info["audit"] = metrics["audit"]
        if not (before and _folders(before).get(folder) == name and path.exists()):
            candidate.write_weights(path)
        write_card(candidate.write_config(path, info), path)


def _folders(metrics: dict[str, Any]) -> dict[str, str]:
    """The candidate in each."""
    chosen, shipped = (metrics["selection"][key] for key in ("chosen", "shipped"))
    baseline = next(row["baseline"] for row in metrics["candidates"] if row["name"] == chosen)
    names = {"model": shipped, "baseline": baseline, "adapted": chosen != shipped and chosen}
    return {folder: name for folder, name in names.items() if name}
