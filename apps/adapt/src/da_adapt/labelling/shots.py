"""A run's labels, as labelled target images for a new run."""

from itertools import count
from pathlib import Path

from da_adapt.labelling.files import write_table
from da_adapt.labelling.sitting import Sitting
from da_adapt.run.commands import command
from da_adapt.settings.request import AUTO, behind
from da_backbones import CUSTOM

SHOTS = "audit/shots.csv"


def offer_shots(
    sitting: Sitting, data: dict[str, str | None], options: list[str], earlier: dict[str, str]
) -> list[str]:
    """Write every image that has one of the source's classes, and say how to train with them.

    `data` and `options` are the run's arguments, and `earlier` the labels that it was given.
    """
    labelled = earlier | sitting.labels.teaching | sitting.labels.judging
    classes, run = set(sitting.source_classes), sitting.path.resolve()
    if not (shots := {image: label for image, label in labelled.items() if label in classes}):
        return []
    write_table(sitting, run / SHOTS, shots)
    domains = [data[role] for role in ("source", "target") if role in data]
    if not all(domains) or CUSTOM in options or not ("source" in data or "--from" in options):
        return [f"To train a new run with these labels, give adapt() labeled_target={SHOTS!r}."]
    if "--method" in options:
        options = _with_a_method_that_takes_shots(options)
    test = ["--test", data["test"]] if data.get("test") else []
    folders = (Path(f"{run}-shots{'' if n == 1 else f'-{n}'}") for n in count(1))
    out = next(folder for folder in folders if not folder.exists())
    again = ["adapt", *domains, "--labeled-target", run / SHOTS, *test]
    return [
        f"To train a new run with {len(shots):,} labels, which then cannot judge it:\n"
        f"  {command(*again, *options, '--out', out)}"
    ]


def _with_a_method_that_takes_shots(options: list[str]) -> list[str]:
    """A run is refused if none of its methods uses the labels, so `auto` is put before them."""
    at = options.index("--method") + 1
    names = options[at].split(",")
    built_in = (behind(name) for name in names if ":" not in name)
    if any("shots" in algorithm.uses for algorithms in built_in for algorithm in algorithms):
        return options
    return [*options[:at], ",".join([AUTO, *names]), *options[at + 1 :]]
