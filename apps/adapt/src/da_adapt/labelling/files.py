"""Questions as a CSV file, and answers from one."""

import csv
import difflib
import io
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from da_adapt.errors import UsageError
from da_adapt.labelling.sitting import Sitting
from da_adapt.run.labels import Answers
from da_adapt.run.pictures import Pictures
from da_adapt.ship.predictions import as_text
from da_backbones import write_atomically
from da_data import DataError, read_as_written
from da_data.reading import file_digest

_COPIES = "pictures"


def write_table(sitting: Sitting, file: Path, labels: Mapping[str, str]) -> None:
    """A row for each image, with a path that opens: the original's, or else a copy's."""
    pictures, rows = sitting.pictures, [("path", "label")]
    for image, label in labels.items():
        path = pictures.original(image)
        if not (path and path.isprintable()) and (name := pictures.copies.get(image)):
            copy = sitting.path.absolute() / _COPIES / PurePath(name).name
            write_atomically(copy, pictures.member(name))
            path = str(copy)
        rows += [(path, as_text(label))] if path else []
    table = io.StringIO()
    csv.writer(table).writerows(rows)
    # Spreadsheets need the byte-order mark to read anything but ASCII, and scripts dislike it.
    encoding = "utf-8" if table.getvalue().isascii() else "utf-8-sig"
    write_atomically(file, table.getvalue().encode(encoding, errors="replace"))


def refuse_to_lose_labels(sitting: Sitting, file: Path) -> None:
    """A table may be replaced only if it is one of ours, and the run has all of its labels."""
    if not file.exists() or (file.is_file() and file.stat().st_size == 0):
        return
    with suppress(UsageError, DataError):
        if not read_answers(sitting, file).items() - sitting.answers.items():
            return
        raise FileExistsError(f"{file} holds labels that the run lacks; give it as --labels first")
    raise UsageError(f"{file} exists and is not a file of questions; choose another --out")


def take_answers(sitting: Sitting, file: Path) -> Iterator[str]:
    """Add a file's labels to the run's, and say what is worth knowing about them."""
    if not (given := read_answers(sitting, file)):
        raise UsageError(f"{file} has no labels yet; fill in its column `label`")
    objections = {image: reason for image in given if (reason := sitting.objection(image))}
    if len(objections) == len(given):
        raise UsageError(f"no label in {file} can be used: {next(iter(objections.values()))}")
    usable = {image: answer for image, answer in given.items() if image not in objections}
    known = sitting.classes
    sitting.record(usable)
    for reason, count in Counter(objections.values()).items():
        yield f"Left out {count:,} labelled images: {reason}."
    for name, count in Counter(usable.values()).items():
        if name not in (*known, *sitting.no_class):
            close = difflib.get_close_matches(name, known, n=1)
            doubt = (
                f" If you meant {close[0]!r}, correct the file and give it again." if close else ""
            )
            yield f"New class {name!r}, with {count:,} labelled.{doubt}"


def read_answers(sitting: Sitting, file: Path) -> Answers:
    if not file.is_file():
        raise UsageError(f"{file} is not a file; browsers usually save the labels in Downloads")
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{file} is a workbook; save it as CSV")
    if file.suffix.lower() in (".html", ".htm"):
        raise UsageError(f"{file} is the page; give the CSV file that its `Save labels` writes")
    finder, named = _Finder(sitting.pictures, file.parent), set[str]()
    answers: Answers = {}
    for path, text in read_as_written(file):
        if (image := finder.id_of(path)) is None:
            raise UsageError(f"{file} names {path!r}, which is not an image of this run's target")
        if not text:
            continue
        try:
            named.add(answer := sitting.meaning(text, sorted(named)))
        except UsageError as error:
            raise UsageError(f"{file}, at {PurePath(path).name}: {error}") from error
        if answers.setdefault(image, answer) != answer:
            raise UsageError(f"{file} gives {PurePath(path).name} two different labels")
    return answers


class _Finder:
    """Tells an image by the name of its copy, its old path, its content, or the end of its path."""

    def __init__(self, pictures: Pictures, home: Path):
        self.home, self.ids = home, {*pictures.copies, *pictures.names}
        self.by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for image, name in pictures.names.items():
            self.by_name[PurePath(name).name].append((name.replace("\\", "/"), image))

    def id_of(self, path: str) -> str | None:
        if (stem := PurePath(path).stem) in self.ids:
            return stem
        namesakes = self.by_name.get(PurePath(path).name, [])
        if exact := [image for name, image in namesakes if name == path]:
            return exact[0]
        for place in (self.home / path, Path(path)):
            with suppress(OSError):
                if place.is_file():
                    return image if (image := file_digest(str(place)).hex()) in self.ids else None
        alike = [image for name, image in namesakes if name.endswith(f"/{path}")]
        return alike[0] if len(alike) == 1 else None
