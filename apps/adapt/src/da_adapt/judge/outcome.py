"""From a run's saved candidates to the choice among them, and the content of `metrics.json`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from da_adapt.judge.audit import Sample, audit_result
from da_adapt.judge.evidence import Comparison, compare, test_metrics, verdict
from da_adapt.judge.metrics import accuracies, told_apart
from da_adapt.judge.signals import label_free_signals, warnings_from
from da_adapt.run.candidate import EMBEDDED, Candidate
from da_adapt.run.folder import RUN_FORMAT_VERSION
from da_adapt.run.labels import Labels
from da_adapt.run.saved import SavedRun, finished_metrics
from da_adapt.settings.request import AUTO
from da_adapt.settings.sections import flattened
from da_train.selection import RULES, Rule
from da_train.solvers.witnesses import UNPROVEN

_NOTED = ("doubts", "shares", "seconds", "weights")


@dataclass(frozen=True)
class Outcome:
    """The chosen candidate beside its baseline, for the stages after judging."""

    run: SavedRun
    metrics: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(SavedRun.load(path), finished_metrics(path))

    @property
    def adapted(self) -> Candidate:
        return self.run.candidates[self.metrics["selection"]["chosen"]]

    @property
    def models(self) -> dict[str, Candidate]:
        """A method that is its own baseline appears once."""
        if (baseline := self.adapted.baseline) is None or baseline == self.adapted.name:
            return {"adapted": self.adapted}
        return {"baseline": self.run.candidates[baseline], "adapted": self.adapted}

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        return compare(self.run, self.adapted)

    @property
    def shipped(self) -> Candidate:
        return self.run.candidates[self.metrics["selection"]["shipped"]]

    def sample(self, labels: Labels) -> Sample:
        """The target images that an audit asks about."""
        return Sample.of(self.run, self.adapted, self.shipped, labels)


def judge(run: SavedRun, seconds: float) -> Outcome:
    rows = {name: _row(run, candidate) for name, candidate in run.candidates.items()}
    selection = _select(run, {name for name, row in rows.items() if row["warnings"]})
    chosen = run.candidates[selection["chosen"]]
    comparisons, warnings = compare(run, chosen), rows[chosen.name]["warnings"]
    # A method that was asked for by name is delivered as it is.
    doubted = (bool(warnings) and not run.taught) or UNPROVEN in chosen.notes["doubts"]
    handed_over = chosen.method == AUTO and doubted
    baseline = run.candidates[chosen.baseline].method if chosen.baseline else None
    shipped = run.candidates[chosen.baseline] if handed_over and chosen.baseline else chosen
    labels = Labels.load(run.path)
    audit = _audit(run, chosen, shipped, labels)
    metrics: dict[str, Any] = {"format_version": RUN_FORMAT_VERSION, "method": chosen.method}
    metrics["doubts"] = run.record["choice"]["doubts"] | chosen.notes["doubts"]
    if test := comparisons.get("test"):
        metrics |= test_metrics(test, run.classes, handed_over)
        metrics["test_copies"] = run.record["test_copies"]
        if "other" in (scores := shipped.outputs.unfamiliar):
            metrics["other"] = told_apart(scores["test"], scores["other"])
    if run.taught:
        metrics["teaching"] = _teaching(run, run.taught, labels)
    if audit:
        metrics["audit"] = audit
    settings = flattened(chosen.settings) | {"baseline": baseline is not None}
    metrics |= {
        "baseline_method": baseline,
        "verdict": verdict(comparisons, baseline, audit),
        "warnings": warnings,
        "handed_over_baseline": handed_over,
        "signals": label_free_signals(comparisons, run.classes),
        "candidates": list(rows.values()),
        "selection": selection | {"shipped": shipped.name},
        "settings": {"method": chosen.method} | settings,
        "data": run.record["data"],
        "seconds": round(seconds, 1),
        "log": chosen.notes["log"],
    }
    return Outcome(run, metrics)


def _audit(
    run: SavedRun, chosen: Candidate, shipped: Candidate, labels: Labels
) -> dict[str, Any] | None:
    if not (
        labels.judging and (found := audit_result(Sample.of(run, chosen, shipped, labels), labels))
    ):
        return None
    return found | {
        "model": shipped.name,
        "taught": len(run.taught_images),
        "sampled_from": run.size("target") if run.size("target") > EMBEDDED else None,
    }


def _teaching(run: SavedRun, taught: Candidate, labels: Labels) -> dict[str, Any]:
    return {
        "labels": len(taught.notes["answers"]),
        "from": taught.taught_from,
        "new_classes": taught.notes["new_classes"],
        "rounds": [one._asdict() for one in labels.rounds],
        "test_images_left_out": sum(image in run.taught_images for image in run.ids("test")),
    }


def _row(run: SavedRun, candidate: Candidate) -> dict[str, Any]:
    """One line of the table that compares the candidates."""
    keys = ("name", "method", "algorithm", "backbone", "asked", "baseline")
    row = {key: getattr(candidate, key) for key in keys}
    comparisons = compare(run, candidate)
    if test := comparisons.get("test"):
        scored = accuracies(test.adapted.labels, test.labels, run.classes)
        row |= {key: scored[key] for key in ("accuracy", "mean_class_accuracy")}
    if target := comparisons.get("target"):
        row["confidence"] = float(target.adapted.confidence.mean())
    # The warnings set two trained networks side by side. A solver states its own doubts.
    signals = (
        label_free_signals(compare(run, candidate, guide=True), run.classes)
        if candidate.trained
        else {}
    )
    row["warnings"] = warnings_from(signals, run.record["identity"]["shares"] is not None)
    return row | {key: value for key, value in candidate.notes.items() if key in _NOTED}


def _select(run: SavedRun, warned: set[str]) -> dict[str, Any]:
    """Apply the run's rule to the candidates that were asked for, and record what it read."""
    asked = [run.candidates[name] for name in run.record["asked"]]
    name = run.record["identity"]["select"]
    if len(asked) == 1 or not run.size(RULES[name].images):
        name = "first"
    rule = RULES[name]
    scores = _scores(run, rule(), asked)
    selection = {
        "rule": name,
        "labels_read": rule.images if rule.reads_labels else None,
        "scores": scores,
        "chosen": max(scores, key=lambda key: (key not in warned, scores[key])),
    }
    if (
        run.taught
    ):  # It is built on the rule's choice, unless the labels showed another to be better.
        selection |= {"chosen": run.taught.name, "taught_from": run.taught.taught_from}
    tests = {key: compare(run, one).get("test") for key, one in run.candidates.items()}
    oracle = RULES["oracle"]()
    if best := {k: oracle.scores({k: t.adapted}, t.labels) for k, t in tests.items() if t}:
        selection["oracle"] = max(best, key=best.__getitem__)
    return selection


def _scores(run: SavedRun, rule: Rule, among: list[Candidate]) -> dict[str, float]:
    role = rule.images if run.size(rule.images) else "source"
    models = {candidate.name: candidate.outputs.predictions[role] for candidate in among}
    labels = run.labels(role) if rule.reads_labels else None
    return dict(zip(models, rule.scores(models, labels), strict=True))
