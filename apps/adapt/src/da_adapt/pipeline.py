"""`adapt`: read the data, fit the candidates, judge them, then ship and report."""

import copy
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import nn

from da_adapt.errors import UsageError
from da_adapt.fit.candidates import Fitter
from da_adapt.fit.choice import Choice, choose_network
from da_adapt.fit.describe import plan_lines
from da_adapt.fit.feeds import Feeds, PixelMemo
from da_adapt.fit.given import AnyModel, refuse_inside
from da_adapt.fit.look import look_at
from da_adapt.fit.plan import Planner, check_roles
from da_adapt.fit.record import record_of
from da_adapt.fit.start import Start
from da_adapt.judge.outcome import Outcome, judge
from da_adapt.read.inputs import Inputs
from da_adapt.read.memory import AnyData
from da_adapt.read.pixels import readable_images
from da_adapt.report import REPORT, write_report
from da_adapt.report.galleries import keep_pictures
from da_adapt.report.notebook import notebook_html
from da_adapt.run.candidate import GIVEN
from da_adapt.run.folder import METRICS, RECORD, RunFolder, read_json, write_json
from da_adapt.run.saved import SavedRun
from da_adapt.settings.parsing import Given, convert
from da_adapt.settings.request import AUTO, SOLVED_BASELINE, Names, Request, behind
from da_adapt.settings.shares import Shares, class_shares
from da_adapt.ship.models import write_models
from da_backbones import CUSTOM, Classifier, Device, Precision
from da_train import Runtime


@dataclass(frozen=True)
class Run:
    """A finished run. `metrics` is the content of its `metrics.json`."""

    path: Path
    metrics: dict[str, Any] = field(repr=False)
    module: nn.Module | None = field(default=None, repr=False)
    """The user's own backbone, if the run had one. Loading a model leaves it untouched."""
    given_module: nn.Module | None = field(default=None, repr=False)
    """Likewise, of the model that the run started from."""

    @cached_property
    def model(self) -> Classifier:
        return self._load(self.path / "model", self.metrics.get("selection", {}).get("shipped"))

    @cached_property
    def baseline(self) -> Classifier:
        given = any(row["name"] == GIVEN for row in self.metrics.get("candidates", ()))
        return self._load(self.path / "baseline", GIVEN if given else None)

    def candidate(self, name: str) -> Classifier:
        """Any model that `metrics["candidates"]` names."""
        if name not in (names := [row["name"] for row in self.metrics.get("candidates", ())]):
            raise UsageError(f"{self.path} has no candidate {name!r}, only {', '.join(names)}")
        with TemporaryDirectory(dir=self.path, ignore_cleanup_errors=True) as folder:
            candidate = SavedRun.load(self.path).candidates[name]
            candidate.write_weights(Path(folder))
            candidate.write_config(Path(folder), {})
            return self._load(Path(folder), name)

    def _repr_html_(self) -> str:
        return notebook_html(self.path, self.metrics)

    def _load(self, folder: Path, name: str | None) -> Classifier:
        module = self.given_module if name == GIVEN else self.module
        return Classifier.from_pretrained(folder, encoder=copy.deepcopy(module))


def adapt(
    source: AnyData | None = None,
    target: AnyData | None = None,
    out: str | os.PathLike[str] = "runs/adapted",
    *,
    labeled_target: AnyData | None = None,
    test: AnyData | None = None,
    sources: Sequence[AnyData] = (),
    from_model: AnyModel | None = None,
    encoder: nn.Module | None = None,
    method: Names = AUTO,
    backbone: Names | nn.Module | None = None,
    shares: Shares | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    precision: Precision | None = None,
    device: Device = "auto",
    settings: Given | None = None,
    resume: bool = False,
    quiet: bool = False,
    memo: PixelMemo | None = None,
) -> Run:
    """Train a classifier for `target` from the labels of `source`, and write the run to `out`.

    Data is a path, a benchmark's name, a Hub id, a `datasets.Dataset`, a torch data set, or
    `(images, labels)` in memory. The labels of `target` are never read, and those of `test` reach
    only the metrics and the report. Each `method` on each
    `backbone` is a candidate; a backbone is a name, or a module from images to features. `shares`
    gives the target's class shares: "source", "even", or a number for each class that it has.
    `sources` are further ones. `from_model` is the baseline and a starting point, with which the
    source may be left out; `encoder` is its module, if it was trained on one of your own.
    `settings` takes what `--set` does. `memo` is a dict in which calls can share decoded images.
    """
    started = time.perf_counter()
    start = Start.of(source, target, labeled_target, test, sources, from_model, encoder)
    module = backbone if isinstance(backbone, nn.Module) else None
    named = {
        "backbone": backbone if module is None else CUSTOM,
        "training.steps": steps,
        "training.batch_size": batch_size,
        "computation.seed": seed,
        "computation.precision": precision,
    }
    given = {**(settings or {}), **{k: v for k, v in named.items() if v is not None}}
    request = Request.of(method, given)
    adapts = {*request.methods} - {"source-only", SOLVED_BASELINE}
    if adapts and start.target is None and labeled_target is None:
        raise UsageError("there is nothing to adapt to: give TARGET, --labeled-target, or both")
    runtime = Runtime(request.computation.precision, device)
    folder = RunFolder(Path(out).expanduser())
    runtime.on_main(lambda: folder.check_free(resume))
    refuse_inside(from_model, folder.path)

    with runtime.main_first():  # It may download.
        own = start.given(request.computation.precision)
    taught = any("shots" in x.uses for method in request.methods for x in behind(method))
    inputs = start.inputs(own, carry_labels=taught)
    check_roles(request, inputs, shares is not None)
    if shares is not None:
        _known_shares(shares, inputs)  # A mistake is named before the slow part.
    before, metrics = runtime.on_main(
        lambda: [read_json(folder.path / n) for n in (RECORD, METRICS)]
    )
    if metrics.get("format_version") == 1:
        _check_format_1(before, request, inputs, folder)
        return Run(folder.path, metrics, module)

    feeds = Feeds(runtime, {} if memo is None else memo, module, progress=not quiet)
    planner = Planner(request, inputs, look_at(inputs))
    choice = Choice() if request.backbones else Choice(**before.get("choice", {}))
    if not (request.backbones or choice.backbone):
        choice = choose_network(planner, feeds)
    planned = planner.candidates([choice.backbone] if choice.backbone else request.backbones)
    inputs = feeds.readable([one.settings for one in planned], inputs)
    feeds.say(*inputs.summary())
    known = None if shares is None else _known_shares(shares, inputs)
    fitter = Fitter(planned, feeds, inputs, known, folder, request.housekeeping, own)
    record = record_of(request, choice, fitter)

    def begin() -> list[str]:
        feeds.say(folder.open(record, resume))
        run = SavedRun.load(folder.path)
        run.keep_images(inputs)
        return [name for name, one in run.candidates.items() if not (metrics or one.is_saved())]

    with closing(folder):
        missing = runtime.on_main(begin)
        if missing and not quiet:
            feeds.say(*plan_lines(planner, choice, fitter, missing))
        fitter.fit(missing)
        seconds, report = time.perf_counter() - started, request.housekeeping.report
        metrics = runtime.on_main(lambda: _finish(folder, inputs, seconds, report))
    return Run(folder.path, metrics, module, own.own_module if own else None)


def _known_shares(shares: Shares, inputs: Inputs) -> tuple[float, ...]:
    if isinstance(shares, str) and shares.strip().lower() == "source":
        return class_shares(shares, inputs.required_source().counts())
    return class_shares(shares, dict.fromkeys(inputs.classes, 1))


def _finish(folder: RunFolder, inputs: Inputs, seconds: float, report: bool) -> dict[str, Any]:
    """Write whatever is missing: the models first, so that no later failure can lose them."""
    if not (folder.path / METRICS).exists():
        outcome = judge(SavedRun.load(folder.path), seconds)
        write_models(outcome)
        write_json(folder.path / METRICS, outcome.metrics)
    folder.drop_checkpoints()
    outcome = Outcome.load(folder.path)
    dispensable: dict[str, Callable[[], object]] = {
        "the pictures for the report and for labelling": lambda: keep_pictures(outcome, inputs),
    }
    if report and not (folder.path / REPORT).exists():
        dispensable["the report"] = lambda: write_report(folder.path)
    for what, write in dispensable.items():
        try:
            write()
        except (OSError, ValueError) as error:
            print(f"warning: the models are saved, but not {what}: {error}", file=sys.stderr)
    return outcome.metrics


def _check_format_1(
    before: dict[str, Any], request: Request, inputs: Inputs, folder: RunFolder
) -> None:
    """Resuming a finished run of format 1 returns it, if it had this data and these settings."""
    now: dict[str, Any] = {"method": ",".join(request.methods)}
    now |= inputs.map(lambda _, domain: readable_images(domain)).identity()
    now |= {"backbone": ",".join(request.backbones)} if request.backbones else {}
    for name, value in request.given.items():
        if before.get(key := name.rpartition(".")[2]) is not None:
            now[key] = convert(key, value, type(before[key]) | None)
    folder.refuse_changes({k: v for k, v in before.items() if k in now or " data" in k}, now)
