"""Text files that name images: `path label` lists and CSV files."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from da_data.columns import IMAGE_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, find_column
from da_data.domain import Domain, Skipped, some
from da_data.errors import DataError
from da_data.folders import IMAGE_SUFFIXES, named_like_an_image

_HEADER_WITHIN = 20

_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(IMAGE_SUFFIXES))
# The image's suffix ends the path, so both the path and the label may hold spaces.
_LIST_LINE = re.compile(rf'"?(.+?(?:{_SUFFIX}))"?(?:[\s,;]+"?(.*?)"?)?', re.IGNORECASE)

_FLOAT = re.compile(r"\d+\.\d+(?:e\+\d\d?)?|\de\+\d\d?", re.IGNORECASE)

Entry = tuple[int, str, str]
"""A line number, a path, and a label that may be empty."""


def read_list(file: Path, labelled: bool, name: str) -> Domain:
    """One `path label` a line. Where label numbers match the images' folders, those name them."""
    entries: list[Entry] = []
    skipped = []
    for number, raw in enumerate(_text(file).splitlines(), 1):
        line = raw.strip()
        if match := _LIST_LINE.fullmatch(line):
            entries.append((number, match[1], match[2] or ""))
        elif line:
            skipped.append(_no_image(file, number))
    return _domain(file, entries, labelled, name, skipped, name_numbers=True)


def read_csv(
    file: Path, labelled: bool, name: str, image: str | None = None, label: str | None = None
) -> Domain:
    """A header that names a path column and, if `labelled`, a label column."""
    lines = io.StringIO(_text(file), newline="").readlines()
    delimiter, start, header, path_at = _header(file, lines, image)
    label_at = None
    if labelled:
        label_at = find_column(str(file), header, [label] if label else LABEL_COLUMNS)
        if label_at is None:
            raise DataError(
                f"{file} has no label column among {some(header)}; call it `label`, "
                f"or name it as in {file}?label=COLUMN"
            )
    entries = []
    for number, cells in _rows(file, lines, start, delimiter):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise DataError(
                f"{file}, line {number}: more cells than the header has; "
                f"quote any name that holds {delimiter!r}"
            )
        if any(cell.strip() for cell in cells):
            entries.append((number, _cell(cells, path_at), _cell(cells, label_at)))
    return _domain(file, entries, labelled, name, [], name_numbers=False)


def _header(file: Path, lines: list[str], image: str | None) -> tuple[str, int, list[str], int]:
    """The delimiter, and the number, cells and path column of the first line that has one."""
    wanted = [image] if image else (*PATH_COLUMNS, *IMAGE_COLUMNS)
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        start = line[: csv.field_size_limit()]
        splits = {d: next(csv.reader([start], delimiter=d, skipinitialspace=True)) for d in ",;\t|"}
        for delimiter, cells in splits.items():
            if (path_at := find_column(str(file), cells, wanted)) is not None:
                return delimiter, number, cells, path_at
    raise DataError(
        f"{file} has no header with a path column; start it with the line `path,label`, "
        f"or name the column as in {file}?image=COLUMN"
    )


def _rows(
    file: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    # Unless strict, a quote that is left open swallows every later row without a word.
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file}, line {number}: {error}; check its quotation marks") from error


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{file} is not UTF-8 text; save it as UTF-8 (`CSV UTF-8`)") from error


def _cell(cells: list[str], index: int | None) -> str:
    cell = cells[index].strip() if index is not None and index < len(cells) else ""
    # Our own CSV files put an apostrophe before text that a spreadsheet would run as a formula.
    return re.sub(r"^'(?=[=+\-@])", "", cell)


def _domain(
    file: Path,
    entries: list[Entry],
    labelled: bool,
    name: str,
    skipped: list[Skipped],
    name_numbers: bool,
) -> Domain:
    paths, labels = [], []
    found = _resolve(file, [path.replace("\\", "/") for _, path, _ in entries])
    for (number, _, label), path in zip(entries, found, strict=True):
        if not (named_like_an_image(path) or Path(path).is_file()):  # Such as a row of totals.
            skipped.append(_no_image(file, number))
        elif labelled and not label:
            raise DataError(f"{file}, line {number}: no label")
        else:
            paths.append(path)
            labels.append(label)
    if not labelled:
        return Domain.of(name, paths, skipped=skipped)
    labels = _whole_numbers(labels)
    numbers = _folder_names(paths, labels) if name_numbers else {}
    return Domain.of(name, paths, [numbers.get(x, x) for x in labels], numbers, skipped)


def _no_image(file: Path, number: int) -> Skipped:
    return Skipped(f"{file}, line {number}", "names no image")


def _whole_numbers(labels: list[str]) -> list[str]:
    """Undo a spreadsheet's 1.0 or 1.00E+00, where every label is a whole number."""
    formatted = {label for label in labels if not label.isdecimal()}
    if not all(_FLOAT.fullmatch(label) and float(label).is_integer() for label in formatted):
        return labels
    return [str(int(float(label))) if label in formatted else label for label in labels]


def _resolve(file: Path, paths: list[str]) -> list[str]:
    """Paths start at the file's folder or, as in the benchmarks' lists, at the one above."""
    bases = [str(file.absolute().parent), str(file.absolute().parent.parent), str(Path.cwd())]
    sample = paths[:: max(1, len(paths) // 20)]
    base = max(bases, key=lambda b: sum(Path(b, _as_on_disk(b, p)).exists() for p in sample))
    # Path is five times slower.
    return [os.path.join(base, _as_on_disk(base, path)) for path in paths]  # noqa: PTH118


def _as_on_disk(base: str, path: str) -> str:
    """A keyboard types é as one character; files that came from a Mac spell it as two."""
    if path.isascii():
        return path
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next((form for form in forms if Path(base, form).exists()), path)


def _folder_names(paths: list[str], labels: list[str]) -> dict[str, str]:
    folders = (os.path.basename(os.path.dirname(path)) for path in paths)  # noqa: PTH119, PTH120
    pairs = set(zip(labels, folders, strict=True))
    names = dict(pairs)
    one_to_one = len(pairs) == len(names) == len(set(names.values())) > 1
    named = all(label.isdecimal() and not folder.isdecimal() for label, folder in pairs)
    return names if one_to_one and named else {}
