"""Text files that name images: `path label` lists and CSV files."""

import csv
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

from da_data.domain import Domain, Skipped, some
from da_data.errors import DataError
from da_data.folders import IMAGE_SUFFIXES

_PATH_COLUMNS = ("path", "filepath", "imagepath", "file", "filename", "image", "img")
_LABEL_COLUMNS = ("label", "class", "classname", "category", "labelname")
_HEADER_WITHIN = 20

_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(IMAGE_SUFFIXES))
# The image's suffix ends the path, so both the path and the label may hold spaces.
_LIST_LINE = re.compile(rf'"?(.+?(?:{_SUFFIX}))"?(?:[\s,;]+"?(.*?)"?)?', re.IGNORECASE)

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
            skipped.append(Skipped(f"{file}, line {number}", "names no image"))
    return _domain(file, entries, labelled, name, skipped, name_numbers=True)


def read_csv(
    file: Path, labelled: bool, name: str, image: str | None = None, label: str | None = None
) -> Domain:
    """A header that names a path column and, if `labelled`, a label column."""
    text = _text(file)
    path_names = [_plain(image)] if image else _PATH_COLUMNS
    label_names = [_plain(label)] if label else _LABEL_COLUMNS
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            for _, row in zip(range(_HEADER_WITHIN), reader, strict=False):
                header = [_plain(cell) for cell in row]
                if (path_at := _column(file, header, path_names)) is None:
                    continue
                label_at = _column(file, header, label_names) if labelled else None
                if labelled and label_at is None:
                    raise DataError(
                        f"{file} has no label column among {some(row)}; call it `label`, "
                        f"or name it as in {file}?label=COLUMN"
                    )
                entries = []
                for cells in reader:
                    if any(cell.strip() for cell in cells[len(header) :]):
                        raise DataError(
                            f"{file}, line {reader.line_num}: more cells than the header has; "
                            f"quote any name that holds {delimiter!r}"
                        )
                    if any(cell.strip() for cell in cells):
                        entries.append(
                            (reader.line_num, _cell(cells, path_at), _cell(cells, label_at))
                        )
                return _domain(file, entries, labelled, name, [], name_numbers=False)
    except csv.Error as error:
        raise DataError(f"{file} is not valid CSV: {error}") from error
    raise DataError(
        f"{file} has no header with a path column; start it with the line `path,label`, "
        f"or name the column as in {file}?image=COLUMN"
    )


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{file} is not UTF-8 text; save it as UTF-8 (`CSV UTF-8`)") from error


def _plain(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading).casefold()


def _column(file: Path, header: list[str], names: Sequence[str]) -> int | None:
    for name in names:
        if header.count(name) > 1:
            raise DataError(f"{file} has more than one column called {name!r}")
        if name in header:
            return header.index(name)
    return None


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
    for number, path, label in entries:
        if not path or (labelled and not label):
            raise DataError(f"{file}, line {number}: no {'label' if path else 'path'}")
    paths = _resolve(file, [path.replace("\\", "/") for _, path, _ in entries])
    if not labelled:
        return Domain.of(name, paths, skipped=skipped)
    labels = [label for _, _, label in entries]
    if all(re.fullmatch(r"\d+\.0+", label) for label in set(labels)):
        labels = [label.partition(".")[0] for label in labels]  # Whole numbers saved as floats.
    numbers = _folder_names(paths, labels) if name_numbers else {}
    return Domain.of(name, paths, [numbers.get(x, x) for x in labels], numbers, skipped)


def _resolve(file: Path, paths: list[str]) -> list[str]:
    """Paths start at the file's folder or, as in the benchmarks' lists, at the one above."""
    bases = [str(file.absolute().parent), str(file.absolute().parent.parent), str(Path.cwd())]
    sample = paths[:: max(1, len(paths) // 20)]
    base = max(bases, key=lambda base: sum(Path(base, path).exists() for path in sample))
    return [os.path.join(base, path) for path in paths]  # noqa: PTH118 - Path is 5 times slower.


def _folder_names(paths: list[str], labels: list[str]) -> dict[str, str]:
    folders = (os.path.basename(os.path.dirname(path)) for path in paths)  # noqa: PTH119, PTH120
    pairs = set(zip(labels, folders, strict=True))
    names = dict(pairs)
    one_to_one = len(pairs) == len(names) == len(set(names.values())) > 1
    named = all(label.isdecimal() and not folder.isdecimal() for label, folder in pairs)
    return names if one_to_one and named else {}
