"""The study of `auto` on digits: its kinds of row, and their tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from da_adapt import Run
from da_adapt.judge.signals import WARNINGS
from stress import CASES, Case
from study import Row
from tables import Line, Results, markdown
from tasks import Catalogue, Split

type Data = Callable[[Catalogue, int], Split]

_HARM = 0.01


def default_row(label: str, task: str, data: Data, seeds: int = 3, headline: bool = False) -> Row:
    """`auto` as a user runs it, so with its baseline and its warnings."""
    return Row(label, task, "auto", data, seeds, {"baseline": True}, headline, _warnings)


def stress_rows(task: str, data: Data, seeds: int = 3) -> list[Row]:
    return [
        default_row(name, task, partial(_stressed, data=data, case=case), seeds)
        for name, case in CASES.items()
    ]


def main_table(results: Results, tasks: Sequence[str], others: Sequence[str]) -> str:
    """The baseline and `auto`, then the rows labelled `others`; each with its mean."""
    columns = [*((task,) for task in tasks), tuple(tasks)]
    rows = [("source-only", "auto", "baseline_accuracy"), ("auto", "auto", "accuracy")]
    rows += [(label, label, "accuracy") for label in others]
    body = [
        [
            name,
            *(results.cell(label, *column, metric=metric) for column in columns),
            results.seconds(label, tasks) if name == label else "",
        ]
        for name, label, metric in rows
    ]
    return markdown(["", *tasks, "Mean", "CPU s"], body)


def stress_table(results: Results, tasks: Sequence[str]) -> str:
    metrics: Mapping[str, str] = {"baseline": "baseline_accuracy", "auto": "accuracy"}
    header = [f"{task} {name}" for task in tasks for name in metrics]
    body = [
        [case, *(results.cell(case, task, metric=m) for task in tasks for m in metrics.values())]
        for case in CASES
    ]
    return markdown(["Target", *header], body)


def warnings_table(results: Results) -> str:
    """A warning is right when the adapted model was more than a point under its baseline."""
    by_method: dict[str, list[Line]] = {}
    for line in results.lines:
        if "warnings" in line:
            by_method.setdefault(line["settings"]["method"], []).append(line)
    body = []
    for method, runs in by_method.items():
        raised = ([_harmed(run) for run in runs if name in run["warnings"]] for name in WARNINGS)
        right = [f"{sum(harms)} of {len(harms)}" for harms in raised]
        body.append([method, str(len(runs)), str(sum(map(_harmed, runs))), *right])
    return markdown(["Method", "Runs", "Harmful", *WARNINGS], body)


def _harmed(line: Line) -> bool:
    return bool(line.get("adapted_accuracy", line["accuracy"]) < line["baseline_accuracy"] - _HARM)


def _stressed(find: Catalogue, seed: int, data: Data, case: Case) -> Split:
    return case(find, seed, data(find, seed))


def _warnings(run: Run, split: Split) -> dict[str, Any]:
    signals = {k: round(v, 4) for k, v in run.metrics["signals"].items() if isinstance(v, float)}
    return {"warnings": list(run.metrics["warnings"]), "signals": signals}
