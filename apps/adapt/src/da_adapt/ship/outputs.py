"""What a finished run writes: the models first, so that no later failure can lose them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from da_adapt.fit.feed import Feed
from da_adapt.fit.training import Trained
from da_adapt.judge.evidence import Comparison
from da_adapt.labelling import save_candidates
from da_adapt.report import Embedded, write_report
from da_adapt.run.folder import RunFolder
from da_adapt.ship.card import write_card
from da_backbones import Encoder


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, Any]
    feed: Feed
    initial: Encoder
    adapted: Trained
    baseline: Trained | None
    comparisons: dict[str, Comparison]
    embedded: dict[str, Embedded]
    """By model, for the report; empty if there is to be none."""

    @property
    def names(self) -> dict[str, str]:
        """The method behind each distinct model."""
        plan = self.feed.plan
        if self.baseline is None or self.baseline is self.adapted:
            return {"adapted": plan.method}
        return {"baseline": plan.baseline_method, "adapted": plan.method}

    @cached_property
    def audited(self) -> list[int]:
        """The distinct target images on which the models differ, in the order of an audit."""
        target = self.comparisons.get("target")
        if target is None or (changed := target.changed()) is None:
            return []
        found = changed.nonzero()[:, 0].tolist()
        distinct = list({target.domain.digests[index]: index for index in found}.values())
        np.random.default_rng(self.feed.plan.options.seed).shuffle(distinct)
        return distinct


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
    # Finishing removes the checkpoints, which makes room for the rest.
    folder.finish(metrics)
    with _dispensable("the images for `da audit`"):
        save_candidates(outcome, folder.path)
    if outcome.feed.plan.housekeeping.report:
        with _dispensable("the report"):
            write_report(outcome, folder.path / "report.html")


@contextmanager
def _dispensable(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        print(f"warning: the models are saved, but not {what}: {error}", file=sys.stderr)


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
