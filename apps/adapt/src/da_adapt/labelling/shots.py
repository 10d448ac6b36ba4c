"""An audit's labels, as labelled target images for the next run."""

import csv
import io
import shlex
from itertools import count
from pathlib import Path

from da_adapt.labelling.archive import FOLDER, Archive, kept_files
from da_adapt.labelling.page import Labels
from da_adapt.ship.predictions import as_text
from da_backbones import write_atomically


def offer_shots(archive: Archive, labels: Labels, run: Path) -> list[str]:
    """Write the images that were given a class, and say how to train with them."""
    shots = {
        archive.images[position].name: archive.classes[label]
        for position, label in sorted(labels.items())
        if isinstance(label, int)
    }
    if not shots:
        return []
    for name, content in zip(shots, kept_files(run, list(shots)), strict=True):
        write_atomically(run / FOLDER / "shots" / Path(name).name, content)
    rows = ((f"shots/{name}", as_text(label)) for name, label in shots.items())
    table, listing = io.StringIO(), run / FOLDER / "shots.csv"
    csv.writer(table, quoting=csv.QUOTE_ALL).writerows([("path", "label"), *rows])
    write_atomically(listing, table.getvalue().encode("utf-8-sig", errors="replace"))

    arguments = archive.arguments
    data = {role: arguments[role] or role.upper() for role in ("source", "target")}
    command = ["da", "adapt", *data.values(), "--labeled-target", str(listing.absolute())]
    if test := arguments.get("test"):
        command += ["--test", test]
    folders = (Path(f"{run.resolve()}-shots{'' if n == 1 else f'-{n}'}") for n in count(1))
    command += ["--out", str(next(folder for folder in folders if not folder.exists()))]
    lines = [f"To train again with these {len(shots)} labels:", f"  {shlex.join(command)}"]
    if unnamed := [name for role, name in data.items() if not arguments[role]]:
        lines.append(
            f"Fill in {' and '.join(unnamed)}, or pass that CSV file to adapt() as labeled_target."
        )
    if "shots" in arguments:
        lines.append("To keep this run's own labelled images too, add them to a copy of that file.")
    return ["\n".join(lines)]
