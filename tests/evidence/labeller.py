"""A user who knows each image's class, from the folder that holds its file."""

import csv
import json
import shlex
from pathlib import Path

from da_adapt.run.pictures import Pictures


def truth(run):
    """By id."""
    return {image: Path(name).parent.name for image, name in Pictures.load(run).names.items()}


def rows_of(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def write_rows(file, rows, header=("path", "label"), encoding="utf-8", **dialect):
    with Path(file).open("w", encoding=encoding, newline="") as table:
        csv.writer(table, **dialect).writerows([header, *rows])
    return file


def questions(da, command, run, *options):
    """The path and true class of each image that the command asks about."""
    file = run.parent / "questions.csv"
    status, _, errors = da(command, run, "--out", file, *options)
    assert status == 0, errors
    rows = rows_of(file)
    assert {row["label"] for row in rows} <= {""}
    return [(row["path"], Path(row["path"]).parent.name) for row in rows]


def give(da, command, run, rows, *options, **dialect):
    return da(
        command, run, "--labels", write_rows(run.parent / "labels.csv", rows, **dialect), *options
    )


def answer(da, command, run, *options):
    """Ask, and give the true labels. Returns what the command then prints."""
    status, printed, errors = give(da, command, run, questions(da, command, run, *options))
    assert status == 0, errors
    return printed


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def typed(line):
    """The arguments of a printed command."""
    program, *arguments = shlex.split(line)
    assert program == "da"
    return arguments
