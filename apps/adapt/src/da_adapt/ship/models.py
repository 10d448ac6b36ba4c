"""A run's `model/` and `baseline/`: complete folders, each with its card."""

from da_adapt.judge.outcome import Outcome
from da_adapt.ship.card import write_card


def write_models(outcome: Outcome) -> None:
    run, metrics = outcome.run, outcome.metrics
    names = {"model": metrics["selection"]["shipped"], "baseline": outcome.adapted.baseline}
    names |= {"adapted": outcome.adapted.name} if metrics["handed_over_baseline"] else {}
    rows = {row["name"]: row for row in metrics["candidates"]}
    for folder, name in names.items():
        if name is None:
            continue
        results = {k: v for k, v in rows[name].items() if k in ("accuracy", "mean_class_accuracy")}
        if results and name == outcome.adapted.name and "baseline_accuracy" in metrics:
            results["baseline_accuracy"] = metrics["baseline_accuracy"]
        info = {"baseline_method": metrics["baseline_method"], "results": results}
        write_card(run.candidates[name].write_model(run.path / folder, info), run.path / folder)
