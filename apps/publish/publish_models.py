"""Publish the reproduction scripts' headline models, training any that are missing."""

import argparse
import importlib
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "reproduce"))

from da_adapt import Run
from da_adapt.cli import with_short_errors
from da_adapt.errors import UsageError
from da_adapt.ship.publish import check_destination, publish
from da_data import DataError, Domain
from da_train import Runtime
from study import HERE, REPOSITORY, Row, Study
from tables import Line, Record, markdown, update_docs
from tasks import DIGITS, PACS, Catalogue, Split

_SEED = 0
_SUBSETS = {name for name in (DIGITS | PACS).values() if name.endswith("-subset")}


def studies() -> list[Study]:
    modules = (importlib.import_module(file.stem) for file in sorted(HERE.glob("*.py")))
    return [module.STUDY for module in modules if hasattr(module, "STUDY")]


def model_name(study: Study, row: Row) -> str:
    """The run's key without its seed and hash, so that a retrained model keeps its address."""
    return f"{study.name.replace('_', '-')}-{row.key(_SEED, full=False).rsplit('-', 2)[0]}"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("namespace", help="the Hub user or organisation to publish under")
    add("--public", action="store_true", help="default: private repositories")
    add("--only", default="", metavar="REGEX", help="the models whose names match")
    add("--data", type=Path, help="a folder like DA_DATA")
    add("--full", action="store_true", help="whole data sets in place of the subsets")
    options = parser.parse_args(arguments)
    return with_short_errors(lambda: _publish_all(options))


def _publish_all(options: argparse.Namespace) -> None:
    headlines = {model_name(s, r): (s, r) for s in studies() for r in s.rows if r.headline}
    chosen = [name for name in headlines if re.search(options.only, name)]
    if not chosen:
        raise UsageError(f"no model matches {options.only!r}; there are {', '.join(headlines)}")
    check_destination(f"{options.namespace}/{chosen[0]}")  # Before hours of training.
    find, with_data = Catalogue(options.data, options.full), 0
    record = Record(REPOSITORY / "apps" / "publish" / "published.jsonl")
    for name in chosen:
        study, row = headlines[name]
        try:
            row.data(find, _SEED)
        except DataError as error:
            print(f"skipped {name}, as its data is absent: {error}", file=sys.stderr)
            continue
        with_data += 1
        run, split = study.run(row, _SEED, REPOSITORY / "runs" / study.name, find)
        if not Runtime().is_main:
            continue
        line = _publish(study, row, run, split, f"{options.namespace}/{name}", options.public)
        print(line["url"])
        # After each model, so that a later failure leaves the table true.
        record.append({"key": name} | line)
        update_docs(REPOSITORY / "docs", "models", {"published": _table(record)})
    if not with_data:
        raise UsageError("nothing was published; set DA_DATA or --data to the benchmarks' folder")


def _publish(study: Study, row: Row, run: Run, split: Split, repo_id: str, public: bool) -> Line:
    """Upload the run's model, with a card that says which experiment it comes from."""
    model = run.model
    subsets = {
        role: name
        for role in model.info["data"]
        if (name := _name(getattr(split, role))) in _SUBSETS
    }
    for role, name in subsets.items():
        model.info["data"][role]["name"] = name
    model.info["protocol"] = (
        f"{row.task}, {row.label}: the first seed of apps/reproduce/{study.name}.py."
        + " It uses subsets, so its figures are not comparable with published ones." * bool(subsets)
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        url = publish(folder, repo_id, public)
    return {
        "repo_id": repo_id,
        "url": url,
        "public": public,
        "task": row.task + " (subset)" * bool(subsets),
        "method": model.info["method"],
        "backbone": model.encoder.architecture.backbone,
    } | {key: run.metrics[key] for key in ("accuracy", "mean_class_accuracy", "n")}


def _name(domain: Domain) -> str:
    return domain.public_name or domain.name


def _table(record: Record) -> str:
    body = (
        [
            f"[{line['repo_id']}]({line['url']})" + " (private)" * (not line["public"]),
            *(line[key] for key in ("task", "method", "backbone")),
            *(f"{100 * line[key]:.1f}" for key in ("accuracy", "mean_class_accuracy")),
            f"{line['n']:,}",
        ]
        for _, line in sorted(record.read().items())
    )
    header = ["Model", "Task", "Method", "Backbone", "Accuracy", "Class mean", "Test images"]
    return markdown(header, body)


if __name__ == "__main__":
    raise SystemExit(main())
