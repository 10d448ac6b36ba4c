"""The labelling page, and the CSV file that it saves."""

import shlex
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from da_adapt.errors import UsageError
from da_adapt.labelling.archive import FOLDER, Archive, kept_files
from da_adapt.pages import inline_image, write_page
from da_adapt.ship.predictions import as_text
from da_data import class_key, match_classes, read_as_written, some

_SHOWN_SIDE = 640


class NoClass(Enum):
    NONE = "none of these"
    UNSURE = "cannot tell"

    def label(self, classes: Sequence[str]) -> str:
        """Its text in the CSV file, which no class shares."""
        text, taken = self.value, set(map(class_key, classes))
        while text in taken:
            text = f"[{text}]"
        return text


Labels = dict[int, int | NoClass]
"""What the user chose, by the image's position."""


def write_labelling_page(archive: Archive, run: Path, images: int) -> str:
    """The page is given no prediction and no original name, so it can give none away."""
    names = [image.name for image in archive.images[:images]]
    pictures = [inline_image(content, _SHOWN_SIDE) for content in kept_files(run, names)]
    choices = [*archive.classes, *(other.label(archive.classes) for other in NoClass)]
    page, download = run / FOLDER / "label.html", f"labels-{archive.key}.csv"
    write_page(
        page,
        "da_adapt.labelling",
        "label.html",
        download=download,
        task={
            "key": archive.key,
            "download": download,
            "names": names,
            "pictures": pictures,
            "choices": choices,
            "cells": [as_text(choice) for choice in choices],
            "examples": archive.examples,
        },
    )
    disagreements = archive.population.disagreements
    kept = "all" if len(names) == disagreements else "a random"
    limit = ", as many as the run kept" if len(names) < min(images, disagreements) else ""
    return (
        f"The adapted model and {archive.baseline_method} disagree on {disagreements:,} of "
        f"{archive.compared}.\n"
        f"1. Open this page, and label {kept} {len(names)} of them{limit}:\n"
        f"   {page.absolute().as_uri()}\n"
        f"2. Save the labels there, and give the path of the saved file:\n"
        f"   {shlex.join(['da', 'audit', str(run), '--labels', download])}"
    )


def read_labels(file: Path, archive: Archive) -> Labels:
    if not file.is_file():
        raise UsageError(f"{file} is not a file; browsers usually save the labels in Downloads")
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{file} is a workbook; save it as CSV")
    positions = {image.name: position for position, image in enumerate(archive.images)}
    labels: Labels = {}
    for path, text in read_as_written(file):
        name, meaning = Path(path).name, _meaning(text, archive.classes, file)
        if name not in positions:
            raise UsageError(f"{file} names {name!r}, which is not an image of this run's audit")
        if labels.setdefault(positions[name], meaning) != meaning:
            raise UsageError(f"{file} gives {name} two different labels")
    return labels


def _meaning(text: str, classes: Sequence[str], file: Path) -> int | NoClass:
    meanings: list[int | NoClass] = [*range(len(classes)), *NoClass]
    if found := match_classes([text], [*classes, *(other.label(classes) for other in NoClass)]):
        return meanings[found[text]]
    # A spreadsheet saves the class 007 as 7, and 0.50 as 0.5 or 0,5.
    number = _number(text)
    alike = [index for index, name in enumerate(classes) if _number(name) == number]
    if number is None or len(alike) != 1:
        raise UsageError(f"{file} has the label {text!r}, but the classes are {some(classes)}")
    return alike[0]


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
