"""`adapt`: from two sets of images to a classifier, its baseline and the evidence."""

import copy
import os
import sys
import textwrap
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from da_adapt import report
from da_adapt.errors import UsageError
from da_adapt.fit.estimate import estimate_seconds, in_words
from da_adapt.fit.feed import Feed, FeedBuilder, PixelMemo
from da_adapt.fit.plan import Plan, as_recorded, check_request, make_plan
from da_adapt.fit.training import Trained, initial_encoder, standardise_adapter, train
from da_adapt.judge import evidence
from da_adapt.judge.signals import label_free_signals, warnings_from
from da_adapt.read.inputs import Inputs
from da_adapt.run.folder import RUN_FORMAT_VERSION, RunFolder
from da_adapt.settings.parsing import Settings
from da_adapt.ship.outputs import Outcome, write_outputs
from da_backbones import CUSTOM, Classifier, Encoder, Precision, weights_hash
from da_data import Data
from da_train import Runtime, tracking


@dataclass(frozen=True)
class Run:
    """A finished run. `metrics` is the content of its `metrics.json`."""

    path: Path
    metrics: dict[str, Any]
    module: nn.Module | None = None
    """The user's own backbone, if the run had one. Loading a model leaves it untouched."""

    @cached_property
    def model(self) -> Classifier:
        return self._load("model")

    @cached_property
    def baseline(self) -> Classifier:
        return self._load("baseline")

    def _load(self, name: str) -> Classifier:
        return Classifier.from_pretrained(self.path / name, encoder=copy.deepcopy(self.module))


def adapt(
    source: Data,
    target: "Data | None" = None,
    out: str | os.PathLike[str] = "runs/adapted",
    *,
    labeled_target: "Data | None" = None,
    test: "Data | None" = None,
    method: str = "auto",
    backbone: str | nn.Module | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    precision: Precision | None = None,
    settings: Settings | None = None,
    resume: bool = False,
    quiet: bool = False,
    memo: PixelMemo | None = None,
) -> Run:
    """Train a classifier for `target` from the labels of `source`, and write the run to `out`.

    Data is a path, a benchmark's name, a Hub id or a `datasets.Dataset`. The labels of `target`
    are never read, and those of `test` reach only the metrics and the report. `backbone` is a
    small network, a timm model, or a module from images to features. `settings` takes what
    `--set` does. `memo` is a dict in which several calls can share decoded images.
    """
    started = time.perf_counter()
    module = backbone if isinstance(backbone, nn.Module) else None
    named = {"steps": steps, "batch_size": batch_size, "seed": seed, "precision": precision}
    named |= {"backbone": backbone if module is None else CUSTOM}  # type: ignore[dict-item]
    given = {
        **(settings or {}),
        **{key: value for key, value in named.items() if value is not None},
    }
    check_request(method, given)
    if target is None and labeled_target is None and method != "source-only":
        raise UsageError("there is nothing to adapt to: give TARGET, --labeled-target, or both")
    runtime = Runtime()
    folder = RunFolder(Path(out).expanduser())
    runtime.on_main(lambda: folder.check_free(resume))

    def say(line: str) -> None:
        if runtime.is_main and not quiet:
            print(line, file=sys.stderr)

    inputs = Inputs.load(source, target, labeled_target, test)
    recorded = runtime.on_main(folder.recorded)
    plan = as_recorded(make_plan(method, inputs, given), given, recorded)
    runtime = Runtime(plan.options.precision)
    encoder = initial_encoder(plan, module, runtime)
    builder = FeedBuilder(plan, encoder, runtime, {} if memo is None else memo)
    inputs = builder.readable(inputs)
    for line in inputs.summary():
        say(line)

    identity = {k: v for k, v in plan.settings().items() if not recorded or k in recorded | given}
    identity |= inputs.identity() | {"initial weights": weights_hash(encoder)}
    with closing(folder):
        metrics = runtime.on_main(lambda: folder.open(identity, resume))
        if metrics is None:
            if not quiet:
                _describe(plan, encoder, builder, inputs, say)
            feed = builder.build(inputs, progress=not quiet)
            outcome = _train_and_compare(encoder, feed, folder, not quiet, started)
            runtime.on_main(lambda: write_outputs(outcome, folder))
            metrics = outcome.metrics
    return Run(folder.path, metrics, module)


def _describe(
    plan: Plan, encoder: Encoder, builder: FeedBuilder, inputs: Inputs, say: Callable[[str], None]
) -> None:
    runtime = builder.runtime
    views = {role for role, _ in inputs} | ({"target_strong"} if inputs.target else set())
    seconds = estimate_seconds(plan, encoder, runtime, views, builder.uncached_images(inputs))
    beside = f", beside {plan.baseline_method}" if plan.options.baseline else ""
    precision = "bfloat16" if runtime.bfloat16 else "float32"
    say(
        f"plan: {plan.method}{beside}, on {runtime.processes} × {runtime.device.type} "
        f"in {precision}; about {in_words(seconds)}. Change any of these with --set:"
    )
    pairs = (f"{key}={value}" for key, value in plan.settings().items() if key != "method")
    say(textwrap.fill(" ".join(pairs), 100, initial_indent="  ", subsequent_indent="  "))


def _train_and_compare(
    encoder: Encoder, feed: Feed, folder: RunFolder, progress: bool, started: float
) -> Outcome:
    plan, inputs = feed.plan, feed.inputs
    standardise_adapter(encoder, feed)
    names = dict.fromkeys([plan.baseline_method] if plan.options.baseline else []) | {
        plan.method: None
    }
    trained: dict[str, Trained] = {}
    for name in names:
        watch = plan.housekeeping.report and name == plan.method
        earlier = trained.get(plan.baseline_method)
        with tracking(
            feed.runtime, plan.housekeeping.log_with, folder.path / "logs", name
        ) as track:
            trained[name] = train(
                name, encoder, feed, folder.checkpoint(name), watch, track, progress, earlier
            )
    adapted = trained[plan.method]
    baseline = trained[plan.baseline_method] if plan.options.baseline else None

    comparisons = evidence.compare(feed, adapted, baseline)
    signals = label_free_signals(comparisons, inputs.source.classes)
    warnings = warnings_from(signals)
    # A method that was asked for by name is delivered as it is.
    handed_over = plan.method == "auto" and bool(warnings)
    metrics = {"format_version": RUN_FORMAT_VERSION, "method": plan.method}
    metrics |= evidence.test_metrics(comparisons["test"], handed_over) if inputs.test else {}
    metrics |= {
        "baseline_method": plan.baseline_method if baseline else None,
        "verdict": evidence.verdict(comparisons, plan.baseline_method),
        "warnings": warnings,
        "handed_over_baseline": handed_over,
        "signals": signals,
        "settings": plan.settings(),
        "data": inputs.describe(),
        "seconds": round(time.perf_counter() - started, 1),
        "log": adapted.history.log,
    }
    embedded = report.gather(feed, adapted, baseline) if plan.housekeeping.report else {}
    return Outcome(metrics, feed, encoder, adapted, baseline, comparisons, embedded)
