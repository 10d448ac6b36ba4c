"""The record of runs, and the Markdown tables made from it."""

import json
import re
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from da_backbones import write_atomically

type Line = dict[str, Any]

STALE = "†"


@dataclass(frozen=True)
class Record:
    """One JSON line for each finished run."""

    path: Path

    def read(self) -> dict[str, Line]:
        text = self.path.read_text(encoding="utf-8") if self.path.exists() else ""
        return {line["key"]: line for line in map(json.loads, text.splitlines())}

    def append(self, line: Line) -> None:
        """It takes the place of an earlier line with its key."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._write((self.read() | {line["key"]: line}).values())

    def keep(self, keys: Collection[str]) -> None:
        if lines := self.read():
            self._write(line for key, line in lines.items() if key in keys)

    def _write(self, lines: Iterable[Line]) -> None:
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        write_atomically(self.path, text.encode())


@dataclass(frozen=True)
class Results:
    lines: Sequence[Line]
    stale: Collection[str] = ()
    """The keys of the runs whose code has changed since."""

    def of(self, label: str, tasks: Sequence[str]) -> list[Line]:
        return [line for line in self.lines if line["label"] == label and line["task"] in tasks]

    def by_seed(
        self, label: str, tasks: Sequence[str], metric: str = "accuracy"
    ) -> dict[int, float]:
        """In percent, for each seed that has every task: the mean over the tasks."""
        found: dict[int, list[float]] = {}
        for line in self.of(label, tasks):
            found.setdefault(line["seed"], []).append(100 * line[metric])
        return {seed: statistics.mean(x) for seed, x in found.items() if len(x) == len(tasks)}

    def cell(self, label: str, *tasks: str, metric: str = "accuracy") -> str:
        text = spread([*self.by_seed(label, tasks, metric).values()])
        return text and text + self._mark(self.of(label, tasks))

    def _mark(self, lines: Sequence[Line]) -> str:
        return STALE * any(line["key"] in self.stale for line in lines)

    def gain(self, label: str, other: str, *tasks: str) -> str:
        """The difference between two rows, seed by seed: a seed fixes the draws of both."""
        ours, theirs = self.by_seed(label, tasks), self.by_seed(other, tasks)
        text = spread([ours[seed] - theirs[seed] for seed in ours if seed in theirs], sign="+")
        return text and text + self._mark(self.of(label, tasks) + self.of(other, tasks))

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
        """The median of the runs on a CPU. A GPU's runs have no time to compare with theirs."""
        lines = self.of(label, tasks)
        times = [line["cpu_seconds"] for line in lines if "thread" in line["hardware"]]
        return f"{statistics.median(times):.0f}" if times else "GPU" * bool(lines)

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
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return table + f"\n\n{STALE} The code has changed since this was measured." * (STALE in table)


def update_docs(docs: Path, study: str, tables: Mapping[str, str]) -> None:
    update_pages(docs.rglob("*.md"), study, tables)


def update_pages(pages: Iterable[Path], study: str, tables: Mapping[str, str]) -> None:
    """Replace what stands between `<!-- table: STUDY/NAME -->` and `<!-- end -->`."""
    marked = re.compile(rf"(<!-- table: {study}/([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in pages:
        text = page.read_text(encoding="utf-8")
        fresh = marked.sub(lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", text)
        if fresh != text:
            write_atomically(page, fresh.encode())
