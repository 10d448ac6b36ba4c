"""What a finished run writes: the models first, so that no later failure can lose them."""

from dataclasses import dataclass
from typing import Any

from da_adapt.card import write_card
from da_adapt.evidence import Comparison
from da_adapt.feed import Feed
from da_adapt.run_folder import RunFolder
from da_adapt.training import Trained
from da_backbones import Encoder


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, Any]
    feed: Feed
    initial: Encoder
    adapted: Trained
    baseline: Trained | None
    comparisons: dict[str, Comparison]


def write_outputs(outcome: Outcome, folder: RunFolder) -> None:
    metrics = outcome.metrics
    models = {"model": outcome.adapted, "baseline": outcome.baseline}
    if metrics["handed_over_baseline"]:
        models |= {"model": outcome.baseline, "adapted": outcome.adapted}
    for name, trained in models.items():
        if trained is not None:
            info = _info(outcome, is_baseline=trained is not outcome.adapted)
            classes = outcome.feed.inputs.source.classes
            model = trained.classifier(outcome.initial, classes, info)
            model.save_pretrained(folder.path / name)
            write_card(model, folder.path / name)
    folder.finish(metrics)


def _info(outcome: Outcome, is_baseline: bool) -> dict[str, Any]:
    """How a model was made. It travels with the model, so it holds no path."""
    metrics = outcome.metrics
    prefix = "baseline_" if is_baseline else "adapted_" if metrics["handed_over_baseline"] else ""
    keys = ("accuracy", "mean_class_accuracy")
    results = {key: metrics[prefix + key] for key in keys if prefix + key in metrics}
    if results and not is_baseline and "baseline_accuracy" in metrics:
        results["baseline_accuracy"] = metrics["baseline_accuracy"]
    return {
        "method": metrics["baseline_method"] if is_baseline else metrics["method"],
        "baseline_method": metrics["baseline_method"],
        "settings": {key: value for key, value in metrics["settings"].items() if key != "method"},
        "data": {
            role: {"name": domain.public_name, "images": len(domain)}
            for role, domain in outcome.feed.inputs
        },
        "label_numbers": dict(outcome.feed.inputs.source.numbers),
        "results": results,
    }
