"""The record of runs, and the Markdown tables made from it."""

import json
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from da_backbones import write_atomically

Line = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """One JSON line for each finished run."""

    path: Path

    def read(self) -> dict[str, Line]:
        text = self.path.read_text(encoding="utf-8") if self.path.exists() else ""
        return {line["key"]: line for line in map(json.loads, text.splitlines())}

    def append(self, line: Line) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, ensure_ascii=False) + "\n")


@dataclass(frozen=True)
class Results:
    lines: Sequence[Line]

    def of(self, label: str, tasks: Sequence[str]) -> list[Line]:
        return [line for line in self.lines if line["label"] == label and line["task"] in tasks]

    def values(self, label: str, tasks: Sequence[str], metric: str = "accuracy") -> list[float]:
        """In percent, one for each seed that has every task: the mean over the tasks."""
        by_seed: dict[int, list[float]] = {}
        for line in self.of(label, tasks):
            by_seed.setdefault(line["seed"], []).append(100 * line[metric])
        return [statistics.mean(found) for found in by_seed.values() if len(found) == len(tasks)]

    def cell(self, label: str, *tasks: str, metric: str = "accuracy") -> str:
        return spread(self.values(label, tasks, metric))

    def gain(self, label: str, other: str, *tasks: str) -> str:
        """The difference between two rows, seed by seed: a seed fixes the draws of both."""
        pairs = zip(self.values(label, tasks), self.values(other, tasks), strict=False)
        return spread([ours - theirs for ours, theirs in pairs], sign="+")

    def by_class(self, task: str, published: Mapping[str, float | None], heading: str) -> str:
        """A row for each label of `published`: every class, their mean, and overall accuracy."""
        classes = list(dict.fromkeys(name for line in self.lines for name in line["per_class"]))
        body = [
            [
                label,
                *(spread([100 * line["per_class"][name] for line in lines]) for name in classes),
                self.cell(label, task, metric="mean_class_accuracy"),
                self.cell(label, task),
                str(figure or ""),
            ]
            for label, figure in published.items()
            if (lines := self.of(label, [task]))
        ]
        return markdown(["", *classes, "Mean", "Overall", heading], body)

    def seconds(self, label: str, tasks: Sequence[str]) -> str:
        times = [line["cpu_seconds"] for line in self.of(label, tasks)]
        return f"{statistics.median(times):.0f}" if times else ""

    def grid(
        self,
        labels: Iterable[str],
        tasks: Sequence[str],
        published: Mapping[str, Sequence[float | None]] | None = None,
        mean: bool = False,
    ) -> str:
        """A row for each label that has a result, with the published figures in brackets."""
        columns = [(task,) for task in tasks] + ([tuple(tasks)] if mean else [])
        body = []
        for label in labels:
            theirs = (published or {}).get(label) or [None] * len(columns)
            cells = [
                f"{self.cell(label, *column)} {'' if figure is None else f'[{figure}]'}".strip()
                for column, figure in zip(columns, theirs, strict=True)
            ]
            if self.of(label, tasks):
                body.append([label, *cells, self.seconds(label, tasks)])
        return markdown(["", *tasks, *(["Mean"] if mean else []), "CPU s"], body)


def spread(values: Sequence[float], sign: str = "") -> str:
    """Mean ± standard deviation; a lone value has no ±."""
    if len(values) < 2:
        return "".join(f"{value:{sign}.1f}" for value in values)
    return f"{statistics.mean(values):{sign}.1f} ± {statistics.stdev(values):.1f}"


def markdown(header: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    rows = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def update_docs(docs: Path, study: str, tables: Mapping[str, str]) -> None:
    """Replace what stands between `<!-- table: STUDY/NAME -->` and `<!-- end -->`."""
    marked = re.compile(rf"(<!-- table: {study}/([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in docs.rglob("*.md"):
        text = page.read_text(encoding="utf-8")
        fresh = marked.sub(lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", text)
        if fresh != text:
            write_atomically(page, fresh.encode())
