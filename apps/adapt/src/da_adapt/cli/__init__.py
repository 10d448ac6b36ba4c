"""The `da` command's arguments. Nothing heavy is imported until they have been parsed."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from da_adapt.cli.imports import import_for_good
from da_adapt.cli.threads import let_waiting_threads_sleep, respect_cpu_quota
from da_adapt.fit.heap import keep_freed_memory

_DATA = "a folder, an image list, a CSV, JSON or Parquet file, a Hub data set id or a benchmark"
_MODEL = "a folder or a Hub id: one of our models, or a timm or transformers classifier"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file's name need not fit the terminal's code.
            stream.reconfigure(errors="backslashreplace")
    # Pillow warns from half of our own limit on pixels, which a phone's camera passes.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")

    def command() -> int | None:
        from da_adapt.cli import commands

        if "torch" not in sys.modules:
            let_waiting_threads_sleep()
            import_for_good("torch")
        respect_cpu_quota()
        if options.command in ("adapt", "demo", "distil", "drift", "evaluate", "predict"):
            keep_freed_memory()
        status: int | None = getattr(commands, options.command)(options)
        return status

    return with_short_errors(command)


def with_short_errors(command: Callable[[], int | None]) -> int:
    """Run `command` for its exit status. DA_DEBUG=1 keeps tracebacks."""
    if os.environ.get("DA_DEBUG"):
        return command() or 0
    try:
        return command() or 0
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; keep Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print(f"\n{str(stop) or 'interrupted'}", file=sys.stderr)
        return 130


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    section, dot, name = key.strip().rpartition(".")
    return section + dot + name.replace("-", "_"), value


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above zero, not {text!r}")
    return int(text)


def port(text: str) -> int:
    if (number := positive(text)) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port up to 65535, not {text}")
    return number


def error_rate(text: str) -> float:
    number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 < number < 1:
        raise argparse.ArgumentTypeError(f"expected a share such as 0.05, not {text!r}")
    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("da", description="Adapt an image classifier to a new domain.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    parser.set_defaults(device="cpu")  # For the commands that run no network.

    def add_domains(to: argparse.ArgumentParser) -> None:
        to.add_argument("source", metavar="SOURCE", help=f"labelled images: {_DATA}")
        to.add_argument(
            "target",
            metavar="TARGET",
            nargs="?",
            help="images of the new domain; their labels are ignored",
        )
        to.add_argument(
            "--labeled-target",
            "--labelled-target",
            metavar="DATA",
            help="a few labelled target images",
        )
        to.add_argument(
            "--test", metavar="DATA", help="labelled target images, for the metrics only"
        )
        to.add_argument(
            "--source",
            dest="sources",
            metavar="DATA",
            action="append",
            default=[],
            help="a further source; may be repeated",
        )
        to.add_argument(
            "--from",
            dest="from_model",
            metavar="MODEL",
            help=f"the baseline and a starting point, with which SOURCE may be left out: {_MODEL}",
        )
        add_encoder(to)

    def add_encoder(to: argparse.ArgumentParser) -> None:
        to.add_argument(
            "--encoder",
            metavar="module:factory",
            help="makes the module, for a model that was trained on one of your own",
        )

    def add_model(to: argparse.ArgumentParser) -> None:
        to.add_argument("model", metavar="MODEL", help=_MODEL)
        add_encoder(to)
        to.add_argument("--revision", help="a branch, tag or commit of a Hub model")

    def add_precision(to: argparse.ArgumentParser, default: str | None = "auto") -> None:
        to.add_argument("--precision", choices=("auto", "fp32", "bf16"), default=default)

    def add_device(to: argparse.ArgumentParser) -> None:
        to.add_argument(
            "--device",
            metavar="NAME",
            default="auto",
            help="cpu, cuda, cuda:1 or mps; default: a GPU if there is one",
        )

    demo = command("demo", "adapt from printed to handwritten digits; downloads nothing")
    demo.add_argument("--out", metavar="DIR", type=Path, help="default: a new folder under runs/")
    add_device(demo)

    adapt = command("adapt", "train a classifier for the target domain, and its baseline")
    add_domains(adapt)
    adapt.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new folder")
    adapt.add_argument(
        "--method",
        metavar="NAME,...",
        default="auto",
        help="from `da methods`, or module:Class; several are compared",
    )
    adapt.add_argument(
        "--backbone",
        metavar="NAME,...",
        help="conv6, conv6-signed, lenet, lenet++, conv9, a timm model or a folder",
    )
    adapt.add_argument(
        "--shares",
        metavar="source|even|CLASS=N,...",
        help="the target's class shares, if you know them; unnamed classes are absent",
    )
    adapt.add_argument("--steps", metavar="N", type=positive, help="over all stages")
    adapt.add_argument(
        "--batch-size", metavar="N", type=positive, help="per domain, over all processes"
    )
    adapt.add_argument("--seed", metavar="N", type=int)
    add_precision(adapt, None)
    add_device(adapt)
    adapt.add_argument(
        "--set",
        metavar="KEY=VALUE",
        type=setting,
        action="append",
        default=[],
        help="change one of the settings that a run's run.json lists",
    )
    adapt.add_argument("--resume", action="store_true", help="continue the run in --out")

    evaluate = command("evaluate", "measure a model's accuracy on labelled images")
    add_model(evaluate)
    evaluate.add_argument("data", metavar="DATA", help=_DATA)
    evaluate.add_argument("--json", action="store_true")
    evaluate.add_argument(
        "--tta", action="store_true", help="average over small shifts and zooms of each image"
    )
    add_precision(evaluate)
    add_device(evaluate)

    predict = command("predict", "label images, as CSV")
    add_model(predict)
    predict.add_argument("inputs", metavar="INPUT", nargs="+", help=f"an image, or {_DATA}")
    predict.add_argument("--out", metavar="FILE.csv", type=Path, help="default: standard output")
    predict.add_argument("--top-k", metavar="K", type=positive, default=1, help="classes an image")
    predict.add_argument(
        "--max-error",
        metavar="E",
        type=error_rate,
        help="mark images for review, so that the others' error rate is under E, such as 0.05",
    )
    add_precision(predict)
    add_device(predict)

    drift = command("drift", "say whether images are still like those that a model was adapted to")
    add_model(drift)
    drift.add_argument("data", metavar="DATA", help=_DATA)
    drift.add_argument("--json", action="store_true")
    add_precision(drift)
    add_device(drift)

    distil = command(
        "distil", "train a small network, or your own, to answer as a run's model does"
    )
    distil.add_argument("run", metavar="RUN", type=Path, help="a finished run")
    distil.add_argument(
        "--into",
        metavar="NAME_OR_MODEL",
        required=True,
        help=f"a timm name such as mobilenetv3_small_100, a small network, or {_MODEL}",
    )
    distil.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new folder")
    distil.add_argument("--steps", metavar="N", type=positive, help="default: by the target's size")
    add_encoder(distil)
    add_precision(distil)
    add_device(distil)

    check = command("check", "show how the data is read: its rules, classes, pixels and faults")
    add_domains(check)
    check.add_argument(
        "--sheet", metavar="FILE.png", type=Path, help="draw some images as a network sees them"
    )

    for name, summary, images in (
        (
            "label",
            "label the images that teach most, and refit the model",
            "how many more to label",
        ),
        ("audit", "label random images, to measure the model's accuracy", "how many in all"),
    ):
        ask = command(name, summary)
        ask.add_argument("run", metavar="DIR", type=Path, help="a finished run")
        ask.add_argument("--images", metavar="N", type=positive, help=images)
        ask.add_argument(
            "--out", metavar="FILE", type=Path, help="write the questions, as .html or .csv"
        )
        ask.add_argument("--labels", metavar="FILE", type=Path, help="take the answers, as CSV")
        ask.add_argument(
            "--port", metavar="N", type=port, help="serve the page here, even without a terminal"
        )
        if name == "label":
            add_device(ask)

    report = command("report", "write a run's report again, from its folder alone")
    report.add_argument("run", metavar="DIR", type=Path, help="a finished run")

    export = command("export", "write a model as one ONNX file")
    add_model(export)
    export.add_argument("--onnx", metavar="FILE", type=Path, required=True)
    export.add_argument(
        "--int8", action="store_true", help="round the weights to 8 bits, for a quarter of the size"
    )

    publish = command("publish", "upload a model and its card to the Hugging Face Hub")
    publish.add_argument("model", metavar="MODEL", help="a model folder")
    publish.add_argument("repo_id", metavar="REPO_ID", help="such as your-name/new-camera")
    publish.add_argument("--public", action="store_true", help="default: a private repository")

    command("methods", "list the methods")
    return parser
