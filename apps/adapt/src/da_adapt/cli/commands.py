"""What each `da` command does. Each imports only what it needs, to start quickly."""

import json
import sys
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from da_adapt.pipeline import Run


def demo(options: Namespace) -> None:
    from da_adapt import pipeline
    from da_adapt.cli.demo import demo_domains

    folders = (Path("runs", "demo" if n == 1 else f"demo-{n}") for n in count(1))
    out = options.out or next(folder for folder in folders if not folder.exists())
    source, target, test = demo_domains()
    _print_result(pipeline.adapt(source, target, out, test=test, device=options.device), options)


def adapt(options: Namespace) -> None:
    from da_adapt import pipeline
    from da_adapt.settings.own_code import built

    run = pipeline.adapt(
        options.source,
        options.target,
        options.out,
        labeled_target=options.labeled_target,
        test=options.test,
        sources=options.sources,
        from_model=options.from_model,
        encoder=built(options.encoder),
        method=options.method,
        backbone=options.backbone,
        shares=options.shares,
        steps=options.steps,
        batch_size=options.batch_size,
        seed=options.seed,
        precision=options.precision,
        device=options.device,
        settings=dict(options.set),
        resume=options.resume,
    )
    _print_result(run, options)


def evaluate(options: Namespace) -> None:
    from da_adapt.judge.metrics import other_text
    from da_adapt.ship import predictions

    model = predictions.load_model(options.model, options.revision, options.encoder, options.device)
    metrics = predictions.evaluate(model, options.data, options.precision, options.tta)
    for entry in metrics["skipped"]:
        print(f"skipped {entry['name']}: {entry['reason']}", file=sys.stderr)
    if options.json:
        print(json.dumps(metrics, indent=2))
        return
    print(f"accuracy: {metrics['accuracy']:.2%} of {metrics['n']:,} images")
    print(f"mean class accuracy: {metrics['mean_class_accuracy']:.2%}")
    for name, accuracy in metrics["per_class"].items():
        print(f"  {accuracy:7.2%}  {name}")
    if "other" in metrics:
        print(other_text(metrics["other"]))


def predict(options: Namespace) -> int:
    from da_adapt.ship import predictions

    model = predictions.load_model(options.model, options.revision, options.encoder, options.device)
    unreadable = predictions.predict(
        model, options.inputs, options.out, options.top_k, options.precision, options.max_error
    )
    return 1 if unreadable else 0


def drift(options: Namespace) -> None:
    from da_adapt.ship import predictions
    from da_adapt.ship.drift import drift, drift_text, profiled, update_command
    from da_train import Runtime

    name, runtime = profiled(options.model), Runtime(options.precision, options.device)
    encoder = options.encoder if name == options.model else None
    with runtime.main_first():  # It may download.
        model = predictions.load_model(name, options.revision, encoder, "cpu")
    found = drift(model, options.data, runtime, options.precision)
    if not runtime.is_main:
        return
    for entry in found["skipped"]:
        print(f"skipped {entry['name']}: {entry['reason']}", file=sys.stderr)
    changed = found["drifted"] or found["shares_changed"]
    found["command"] = (
        update_command(options.model, options.data, options.encoder) if changed else None
    )
    print(json.dumps(found, indent=2) if options.json else "\n".join(drift_text(found)))


def distil(options: Namespace) -> None:
    from da_adapt.settings.own_code import built
    from da_adapt.ship.distil import distil, results_table

    results = distil(
        options.run,
        options.into,
        options.out,
        steps=options.steps,
        encoder=built(options.encoder),
        precision=options.precision,
        device=options.device,
    )
    _print_table([[*row, ""] for row in results_table(results)])
    print(
        f"Checked on {results['checked_images']:,} {results['checked_on']} images, not trained on."
    )
    print(f"model: {options.out}")


def check(options: Namespace) -> None:
    from da_adapt.fit.start import Start
    from da_adapt.read.check import check
    from da_adapt.settings.own_code import built

    domains = options.source, options.target, options.labeled_target, options.test
    start = Start.of(*domains, options.sources, options.from_model, built(options.encoder))
    inputs = start.inputs(start.given("auto"))
    print(*check(inputs, start.target, options.sheet), sep="\n")


def label(options: Namespace) -> None:
    from da_adapt.labelling import ask

    given = options.run, options.images, options.out, options.labels, options.port
    for text in ask(options.command, *given, options.device):
        print(text, flush=True)


audit = label


def report(options: Namespace) -> None:
    from da_adapt.report import write_report

    print(f"report: {write_report(options.run)}")


def export(options: Namespace) -> None:
    from da_adapt.settings.own_code import built
    from da_adapt.ship.export import export_onnx
    from da_backbones import Classifier

    encoder = built(options.encoder)
    model = Classifier.from_pretrained(options.model, revision=options.revision, encoder=encoder)
    difference = export_onnx(model, options.onnx, options.int8)
    print(f"wrote {options.onnx}; its probabilities match the model's within {difference:.0e}")


def publish(options: Namespace) -> None:
    from da_adapt.ship.publish import publish

    print(publish(options.model, options.repo_id, options.public))


def methods(options: Namespace) -> None:
    from da_train import METHODS
    from da_train.solvers import SOLVERS

    summaries = {"auto": "the default: chooses a network, and then align or teacher for it"}
    summaries |= {name: kind.summary for name, kind in (SOLVERS | METHODS).items()}
    for name, summary in summaries.items():
        print(f"{name:{max(map(len, summaries))}}  {summary}")


def _print_table(table: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *figures, remarks in table:
        print(name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), remarks, sep="  ")


def _print_result(run: Run, options: Namespace) -> None:
    from da_adapt.judge.advice import next_step
    from da_adapt.judge.metrics import other_text
    from da_adapt.judge.outcome import Outcome
    from da_adapt.judge.table import candidate_table, selection_text, weights_text
    from da_train import Runtime

    if not Runtime(device=options.device).is_main:
        return
    metrics = run.metrics
    for doubt in metrics.get("doubts", {}).values():
        print(doubt)
    if table := candidate_table(metrics):
        _print_table(table)
        print(selection_text(metrics["selection"]))
    if weights := weights_text(metrics):
        print(weights)
    if "baseline_accuracy" in metrics:
        print(f"accuracy before ({metrics['baseline_method']}): {metrics['baseline_accuracy']:.1%}")
    if "accuracy" in metrics:
        after = metrics.get("adapted_accuracy", metrics["accuracy"])
        print(f"accuracy after ({metrics['method']}): {after:.1%}")
    print(metrics["verdict"]["text"])
    if "other" in metrics:
        print(other_text(metrics["other"]))
    for warning in metrics["warnings"].values():
        print(f"Adaptation looks to have failed: {warning}.")
    if metrics["handed_over_baseline"]:
        print(f"So model/ holds the baseline; the adapted model is in {run.path / 'adapted'}.")
    print(f"model: {run.path / 'model'}")
    if (run.path / "report.html").exists():
        print(f"report: {run.path / 'report.html'}")
    if metrics["format_version"] > 1:
        print(next_step(Outcome.load(run.path)))
