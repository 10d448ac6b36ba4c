"""Text files that name images, as tables: CSV files and `path label` lists."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from da_data.columns import ID_COLUMNS, IMAGE_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, Table, plain
from da_data.errors import DataError
from da_data.files import IMAGE_SUFFIXES, all_named_like_images, named_like_an_image
from da_data.splits import are_splits

_HEADER_WITHIN = 20

_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(IMAGE_SUFFIXES))
# The image's suffix ends the path, so both the path and the label may hold spaces.
_LIST_LINE = re.compile(rf'"?(.+?(?:{_SUFFIX}))"?(?:[\s,;]+"?(.*?)"?)?', re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


class _Line(NamedTuple):
    number: int
    delimiter: str
    cells: list[str]


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{file} is not UTF-8 text; save it as UTF-8 (`CSV UTF-8`)") from error


def text_table(file: Path, headings: Sequence[str]) -> Table:
    """`headings` are those that the user named, by which the header can be told."""
    lines = io.StringIO(read_text(file), newline="").readlines()
    top = [
        _Line(number, delimiter, [cell.strip() for cell in _cells(line, delimiter)])
        for number, line in enumerate(lines[: _HEADER_WITHIN + 1], 1)
        for delimiter in ",;\t|"
    ]
    first_image = _first_image(top)
    is_csv = file.suffix.lower() in (".csv", ".tsv")
    header = _header(top, first_image, headings, is_csv)
    if header and (is_csv or len(header.cells) > 1):
        return _delimited(file, lines, header.delimiter, header)
    if first_image and len(first_image.cells) > 1:
        return _delimited(file, lines, first_image.delimiter, None)
    if is_csv and not any(_LIST_LINE.fullmatch(line.strip()) for line in lines[:_HEADER_WITHIN]):
        raise DataError(
            f"{file} has no header with a path column; start it with the line `path,label`, "
            f'or name the column as in "{file}?image=COLUMN"'
        )
    return _spaced(file, lines)


def _cells(line: str, delimiter: str) -> list[str]:
    start = line[: csv.field_size_limit()]
    return next(csv.reader([start], delimiter=delimiter, skipinitialspace=True), [])


def _first_image(top: list[_Line]) -> _Line | None:
    """The first line with an image's name in a cell, parted as the most such lines are."""
    found = [line for line in top if any(map(named_like_an_image, line.cells))]
    parted = {d: [x for x in found if x.delimiter == d and len(x.cells) > 1] for d in "\t,;|"}
    lines = max(parted.values(), key=len)
    # One name with a comma in it does not make a table of a list.
    if 2 * len(lines) > len({line.number for line in found}):
        return lines[0]
    return next((line for line in found if len(line.cells) == 1), None)


def _header(
    top: list[_Line], first_image: _Line | None, headings: Sequence[str], is_csv: bool
) -> _Line | None:
    """The line most like a header. A title above it may start with `File,` too."""
    known = {*PATH_COLUMNS, *IMAGE_COLUMNS, *ID_COLUMNS, *LABEL_COLUMNS, *map(plain, headings)}
    lines = [x for x in top if any(x.cells) and not any(map(named_like_an_image, x.cells))]
    if first_image:
        width = len(_trimmed(first_image.cells))
        lines = [x for x in lines if x.number < first_image.number]
        if width > 1:
            lines = [x for x in lines if x.delimiter == first_image.delimiter]

    def likeness(line: _Line) -> tuple[bool, int, bool]:
        wide = len(_trimmed(line.cells)) >= (width if first_image else 2)
        named = sum(plain(cell) in known for cell in line.cells)
        return wide, named, not any(map(_NUMBER.fullmatch, line.cells))

    if not lines:
        return None
    best = max(reversed(lines), key=likeness)
    wide, named, _ = likeness(best)
    if named:
        return next(line for line in lines if line.cells == best.cells)  # It may come again.
    if not (wide and (is_csv or first_image)):
        return None
    return best if first_image else max(lines, key=likeness)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]


def _delimited(file: Path, lines: list[str], delimiter: str, header: _Line | None) -> Table:
    start, width = (header.number, len(header.cells)) if header else (0, None)
    # Unless strict, a quote that is left open swallows every later row without a word.
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, places, number = [], [], start + 1
    try:
        for cells in reader:
            if width and len(cells) > width and "".join(cells[width:]).strip():
                raise DataError(
                    f"{file}, line {number}: more cells than the header has; "
                    f"quote any name that holds {delimiter!r}"
                )
            if "".join(cells).strip():
                rows.append(tuple(cells))  # Unlike lists, these cost the garbage collector nothing.
                places.append(number)
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file}, line {number}: {error}; check its quotation marks") from error
    return Table.of_rows(file, header.cells if header else None, rows, places)


def _spaced(file: Path, lines: list[str]) -> Table:
    """A path or an id, and after a space its label."""
    places = [number for number, line in enumerate(lines, 1) if not line.isspace()]
    lines = [line for line in lines if not line.isspace()]
    # Most lists have two plain words a line, which part far faster than by the pattern.
    rows: list[tuple[str, ...]] = [tuple(line.split()) for line in lines]
    plain_words = set(map(len, rows)) <= {1, 2} and not any(x in "".join(lines) for x in '",;')
    if plain_words and all_named_like_images(row[0] for row in rows):
        return Table.of_rows(file, None, rows, places)
    texts = [line.strip() for line in lines]
    matches = list(map(_LIST_LINE.fullmatch, texts))
    if any(matches):
        rows = [x.groups("") if x else (text, "") for x, text in zip(matches, texts, strict=True)]
    else:
        rows = [(*re.split(r"[\s,;]+", text, maxsplit=1), "")[:2] for text in texts]
    if parts := _further_columns(file, [rest for path, rest in rows if rest and path[:1] != "#"]):
        rows = [(path, *parts.get(rest, ())) for path, rest in rows]
    return Table.of_rows(file, None, rows, places)


def _further_columns(file: Path, labels: list[str]) -> dict[str, list[str]]:
    """The cells of each label, where its words are columns and not a name such as `sea lion`."""
    words = {label: label.split() for label in set(labels)}
    if not words or min(map(len, words.values())) < 2:
        return {}
    if all("\t" in label for label in words):
        return {label: label.split("\t") for label in words}
    if all(_NUMBER.fullmatch(parts[0]) for parts in words.values()) and all(
        any(map(_NUMBER.fullmatch, parts[1:])) for parts in words.values()
    ):
        return words
    if len(last := {parts[-1] for parts in words.values()}) > 1 and are_splits(last):
        return {label: label.rsplit(maxsplit=1) for label in words}
    first = {parts[0] for parts in words.values()}
    numbered = all(_NUMBER.fullmatch(parts[-1]) for parts in words.values())
    if numbered and 1 < len(first) <= len(words) / 2 and len(words) > len(labels) / 2:
        raise DataError(
            f"{file}: is {labels[0]!r} one label, or several columns? Separate the path and "
            "any further column from the label with tabs"
        )
    return {}
