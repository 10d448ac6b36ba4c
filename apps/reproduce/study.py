"""What the reproduction scripts share: rows to run, their record, and the command line."""

import argparse
import hashlib
import json
import platform
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from da_adapt import Run, adapt
from da_adapt.cli import positive, setting, with_short_errors
from da_adapt.errors import UsageError
from da_adapt.fit.feeds import PixelMemo
from da_adapt.fit.heap import keep_freed_memory
from da_adapt.fit.recipes import defaults
from da_adapt.settings.request import behind
from da_backbones import SMALL_NETWORKS
from da_data import Domain
from da_train import Regime, Runtime
from provenance import code_hash, commit
from tables import Line, Record, Results, update_docs
from tasks import Catalogue, Split

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]

_KEPT = (
    "accuracy",
    "mean_class_accuracy",
    "n",
    "baseline_accuracy",
    "adapted_accuracy",
    "settings",
)


@dataclass(frozen=True)
class Row:
    """One cell of a table: a method on a task, over seeds."""

    label: str
    task: str
    method: str
    data: Callable[[Catalogue, int], Split]
    seeds: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)
    headline: bool = False
    """Whether its first seed's model is worth publishing."""
    extras: Callable[[Run, Split], dict[str, Any]] | None = None
    """More to record about a finished run."""

    def key(self, seed: int, full: bool) -> str:
        """Names the run: a row whose settings change is a new one."""
        what = json.dumps([self.method, self.settings, full], sort_keys=True)
        words = re.sub(r"\W+", "-", f"{self.task.replace('→', '-to-')} {self.label}").strip("-")
        return f"{words.lower()}-{seed}-{hashlib.sha256(what.encode()).hexdigest()[:6]}"

    def domains(self, split: Split) -> tuple[Domain, Domain | None, Domain | None, Domain]:
        """The source, target, shots and test set, without those that its method does not use."""
        views = {view for algorithm in behind(self.method) for view in algorithm.uses}
        target = split.target if "target" in views else None
        shots = split.shots if "shots" in views else None
        return split.source, target, shots, split.test_without_shots()

    @property
    def code(self) -> str:
        if (backbone := self.settings.get("backbone")) is None:
            return code_hash(self.method, None, None)
        regime: Regime = "scratch"
        if backbone not in SMALL_NETWORKS:
            frozen = self.settings.get("depth", "adapter") == "adapter"
            regime = "frozen" if frozen else "fine-tuning"
        settings = {**defaults(regime, backbone, images=0), **self.settings}
        return code_hash(self.method, regime, settings["augment"])

    def made(self, line: Line) -> bool:
        """Whether a recorded run came from this row's code as it is now."""
        return line.get("code") == self.code


def per_class(run: Run, split: Split) -> dict[str, Any]:
    return {"per_class": run.metrics["per_class"]}


@dataclass(frozen=True)
class Study:
    name: str
    summary: str
    rows: Sequence[Row]
    tables: Callable[[Results], dict[str, str]]
    """Markdown tables by name, from the recorded runs."""
    paper_schedule: Callable[[Row], Mapping[str, Any]] | None = None
    """The settings that replace a row's short schedule under `--schedule paper`."""

    def run(
        self,
        row: Row,
        seed: int,
        out: Path,
        find: Catalogue,
        memo: PixelMemo | None = None,
        quiet: bool = False,
    ) -> tuple[Run, Split]:
        """Train one row under `out`, or continue it, or return it if it is finished."""
        split = row.data(find, seed)
        source, target, shots, test = row.domains(split)
        run = adapt(
            source,
            target,
            out / f"{row.key(seed, find.full)}-{row.code}",
            labeled_target=shots,
            test=test,
            method=row.method,
            seed=seed,
            settings={"baseline": False, "report": False, **row.settings},
            resume=True,
            quiet=quiet,
            memo=memo,
        )
        return run, split

    def measure(
        self, row: Row, seed: int, out: Path, find: Catalogue, memo: PixelMemo, quiet: bool
    ) -> Line:
        """One run's figures and resolved settings."""
        run, split = self.run(row, seed, out, find, memo, quiet)
        line = {key: run.metrics[key] for key in _KEPT if key in run.metrics}
        return line | (row.extras(run, split) if row.extras and Runtime().is_main else {})

    def main(self, arguments: Sequence[str] | None = None) -> int:
        options = self._parser().parse_args(arguments)
        keep_freed_memory()
        return with_short_errors(lambda: self._reproduce(options))

    def _reproduce(self, options: argparse.Namespace) -> None:
        changes = dict(options.set)
        for key in ("steps", "backbone", "batch_size"):
            if getattr(options, key):
                changes[key] = getattr(options, key)
        paper = self.paper_schedule if options.schedule == "paper" else None
        rows = [
            replace(
                row,
                settings={**row.settings, **(paper(row) if paper else {}), **changes},
                seeds=options.seeds or row.seeds,
            )
            for row in self.rows
        ]
        chosen = [row for row in rows if re.search(options.only, f"{row.task} {row.label}")]
        if not chosen:
            raise UsageError(f"no row matches {options.only!r}; --only is tried on `TASK LABEL`")

        # Only the documented protocol goes into the project's record and docs.
        official = not (options.out or changes or paper or options.full or options.seeds)
        out = options.out or REPOSITORY / "runs" / self.name
        record = Record(
            HERE / "results" / f"{self.name}.jsonl" if official else out / "results.jsonl"
        )
        find = Catalogue(options.data, options.full)
        runtime = Runtime()
        memo: PixelMemo = {}
        for row in [] if options.tables else chosen:
            for seed in range(row.seeds):
                if not row.made(runtime.on_main(record.read).get(row.key(seed, find.full), {})):
                    self._run_and_record(row, seed, out, find, memo, record, options.quiet)
        if not runtime.is_main:
            return
        results = results_of(rows, record, find.full)
        tables = self.tables(results)
        text = "\n\n".join(tables.values())
        print(text)
        if official:
            record.keep({line["key"] for line in results.lines})
            update_docs(REPOSITORY / "docs", self.name, tables)
        else:
            (out / "tables.md").write_text(text + "\n", encoding="utf-8")

    def _run_and_record(
        self,
        row: Row,
        seed: int,
        out: Path,
        find: Catalogue,
        memo: PixelMemo,
        record: Record,
        quiet: bool,
    ) -> None:
        row.data(find, seed)  # Reading a benchmark for the first time is not part of the run.
        started = time.process_time()
        measured = self.measure(row, seed, out, find, memo, quiet)
        seconds, runtime = time.process_time() - started, Runtime()
        if not runtime.is_main:
            return
        line = {"key": row.key(seed, find.full), "task": row.task, "label": row.label, "seed": seed}
        line |= measured | {
            "cpu_seconds": round(seconds, 1),
            "hardware": f"{runtime.processes} × {_device_name(runtime)}",
            "torch": torch.__version__,
            "commit": commit(),
            "code": row.code,
        }
        record.append(line)
        print(f"{row.task} {row.label}, seed {seed}: {line['accuracy']:.2%}", file=sys.stderr)

    def _parser(self) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=self.summary)
        add = parser.add_argument
        add("--data", type=Path, help="the benchmark's folder, or one like DA_DATA that holds it")
        add("--out", type=Path, help="a folder for the models and a fresh record")
        add("--only", default="", metavar="REGEX", help="the rows whose `TASK LABEL` matches")
        add("--seeds", type=positive, help="this many seeds for every row")
        add("--steps", type=positive)
        add("--batch-size", type=positive)
        add("--backbone")
        add("--set", metavar="KEY=VALUE", type=setting, action="append", default=[])
        add("--full", action="store_true", help="whole data sets in place of the subsets")
        add("--tables", action="store_true", help="only write the tables, from the record")
        add("--quiet", action="store_true", help="one line a run")
        schedules = ("default", "paper") if self.paper_schedule else ("default",)
        add("--schedule", choices=schedules, default="default")
        return parser


def results_of(rows: Sequence[Row], record: Record, full: bool = False) -> Results:
    """A row's stale runs stand only until it has a fresh one, so that no cell mixes the two."""
    lines, shown, stale = record.read(), list[Line](), set[str]()
    for row in rows:
        found = [lines[key] for seed in range(row.seeds) if (key := row.key(seed, full)) in lines]
        fresh = list(filter(row.made, found))
        shown += fresh or found
        if not fresh:
            stale |= {line["key"] for line in found}
    return Results(shown, stale)


def _device_name(runtime: Runtime) -> str:
    if runtime.device.type == "cuda":
        return torch.cuda.get_device_name(runtime.device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {torch.get_num_threads()} thread(s)"
