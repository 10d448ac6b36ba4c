"""The report's first screen: five plain answers."""

from typing import Any, NamedTuple

import torch

from da_adapt.judge.advice import Step, next_step, progress_text
from da_adapt.judge.metrics import other_text
from da_adapt.judge.outcome import Outcome
from da_adapt.judge.table import weights_text
from da_adapt.judge.wording import accuracy_text, comparison_text
from da_adapt.report.paths import without_folders
from da_adapt.run.candidate import GIVEN
from da_adapt.run.labels import Round

_NAMED, _LONGEST_NAME = 3, 30
_HEADLINES = {"better": "Adaptation helped", "worse": "Adaptation hurt"}


class Glance(NamedTuple):
    headline: str
    done: str
    quality: str
    weak: str
    step: Step
    evidence: list[str]
    """Further findings, for the section below."""


def glance(outcome: Outcome) -> Glance:
    metrics = outcome.metrics
    texts = _headline(metrics), _done(outcome), _quality(metrics), _weak(outcome)
    return Glance(*texts, next_step(outcome, shared=True), _evidence(metrics))


def _headline(metrics: dict[str, Any]) -> str:
    if (accuracy := metrics.get("accuracy", metrics.get("audit", {}).get("accuracy"))) is None:
        kept = metrics["selection"]["shipped"] == GIVEN
        lead = "Your model was kept" if kept else "The model is ready"
        return f"{lead}; its accuracy is not known yet"
    right = f"{'' if 'accuracy' in metrics else 'about '}{accuracy:.0%} right"
    answer = metrics["verdict"]["answer"]
    # The baseline has none of the teaching labels, so a gain may be theirs.
    unfair = answer == "better" and "teaching" in metrics
    if answer in _HEADLINES and not (unfair or metrics["handed_over_baseline"]):
        return f"{_HEADLINES[answer]}: {right}"
    unclear = ", with no clear change from adapting" * (answer == "cannot tell")
    return f"The model is {right}{unclear}"


def _done(outcome: Outcome) -> str:
    run, teaching = outcome.run, outcome.metrics.get("teaching")
    classes = len(run.record["classes"])
    text = f"A model learnt {classes:,} classes from {run.size('source'):,} labelled images"
    if not run.size("source"):
        text = f"Your model of {classes:,} classes was the start"
    kept, taught = outcome.metrics["handed_over_baseline"], teaching["labels"] if teaching else 0
    used = {"unlabelled": run.size("target"), "labelled": run.size("shots") + kept * taught}
    if new := " and ".join(f"{count:,} {kind}" for kind, count in used.items() if count):
        if kept:
            text += f". Adapting it to {new} images proved no gain, so it was left as it was"
        elif outcome.adapted.baseline != outcome.adapted.name:
            text += f", and was adapted to {new} images of the new kind"
    if teaching and not kept:
        text += f". Then it learnt from {taught:,} labels of yours"
        if added := teaching["new_classes"]:
            text += f", which added {', '.join(map(_short, added[:_NAMED]))}"
            text += " and more" * (len(added) > _NAMED)
    return f"{text}."


def _quality(metrics: dict[str, Any]) -> str:
    if "accuracy" not in metrics:
        if "audit" in metrics:
            return accuracy_text(metrics["audit"])
        return (
            "Unknown. Only labels that did not teach the model can show that, and there are none."
        )
    text = f"It is right on {metrics['accuracy']:.1%} of {metrics['n']:,} test images."
    if "baseline_accuracy" in metrics and not metrics["handed_over_baseline"]:
        text += f" Before adapting: {metrics['baseline_accuracy']:.1%}."
    if audit := metrics.get("audit"):
        text += f" Your audit puts it at {audit['accuracy']:.0%} on the target."
    return text


def _weak(outcome: Outcome) -> str:
    metrics = outcome.metrics
    if now := metrics.get("per_class"):
        before = metrics.get("baseline_per_class", now)
        worse = sorted((x for x in now if now[x] < before[x]), key=lambda x: now[x] - before[x])
        lowest = [x for x in sorted(now, key=now.get)[:_NAMED] if now[x] < 1]
        parts = {
            "Got worse": [f"{_short(x)} ({before[x]:.0%} → {now[x]:.0%})" for x in worse],
            "Least often right": [f"{_short(x)} ({now[x]:.0%})" for x in lowest],
        }
        return " ".join(f"{k}: {_few(v)}." for k, v in parts.items() if v) or "None in the test."
    if audit := metrics.get("audit"):
        missed = [f"{_short(x)} ({n} of {of})" for x, (n, of) in audit["mistakes"].items()]
        return f"Missed in the audit: {_few(missed)}." if missed else "The audit missed no class."
    if (target := outcome.shipped.outputs.predictions.get("target")) is None:
        return "Unknown without labels."
    classes = outcome.run.classes
    counts = target.labels.bincount(minlength=len(classes))
    sure = torch.bincount(target.labels, target.confidence, len(classes)) / counts
    order = sure.nan_to_num(2).argsort(stable=True)[: min(_NAMED, int(counts.count_nonzero()))]
    text = "Unknown without labels. It is least sure of "
    text += f"{_few([_short(classes[i]) for i in order[: max(1, len(classes) // 2)].tolist()])}"
    unused = [_short(name) for name, count in zip(classes, counts, strict=True) if not count]
    return f"{text}, and never answers {_few(unused)}." if unused else f"{text}."


def _evidence(metrics: dict[str, Any]) -> list[str]:
    found = [text] if (text := weights_text(metrics, without_folders)) else []
    if (audit := metrics.get("audit")) and "accuracy" in metrics:
        found.append(accuracy_text(audit))
        if "comparison" in audit:
            found.append(comparison_text(audit, metrics["baseline_method"]))
    if teaching := metrics.get("teaching"):
        found.append(progress_text([Round(**one) for one in teaching["rounds"]]))
        if count := teaching["test_images_left_out"]:
            found.append(f"{count:,} test images taught the model, so they are left out.")
    return found + ([other_text(metrics["other"])] if "other" in metrics else [])


def _few(items: list[str]) -> str:
    rest = f" and {len(items) - _NAMED:,} more" if len(items) > _NAMED else ""
    return ", ".join(items[:_NAMED]) + rest


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
