"""From a table to images and labels, by the same rules for every format."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from da_data.columns import LABEL_COLUMNS, SAMPLED_ROWS, Table, image_column, plain
from da_data.domain import Skipped
from da_data.errors import DataError
from da_data.files import JSON_SUFFIXES, named_like_an_image
from da_data.labels import Labels, read_labels
from da_data.listings import text_table
from da_data.locating import locate
from da_data.location import Location
from da_data.names import class_key, domain_key, some
from da_data.query import NO_LABEL, Query, own_names
from da_data.records import json_table
from da_data.splits import are_splits, matching, other_words, role_of

_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}


class Listed(NamedTuple):
    paths: list[str]
    labels: list[str] | None
    numbers: Mapping[str, str]


def open_table(file: Path, query: Query) -> Table:
    if file.suffix.lower() in JSON_SUFFIXES:
        return json_table(file)
    if file.suffix.lower() == ".parquet":
        from da_data import arrow  # Importing `datasets` takes a second that others can save.

        return arrow.as_table(arrow.open_parquet([file], query), str(file), file)
    named = (query.location.image, query.location.label)
    return text_table(file, [heading for heading in named if heading])


def read_as_written(file: Path) -> list[tuple[str, str]]:
    """The path and the label in each row that may name an image. No file is looked for."""
    query = Query(Location(str(file), str(file)), True, "train")
    table = open_table(file, query)
    paths = table.cells(image_column(table, query), None)
    if (column := table.find(LABEL_COLUMNS if table.headed else ["2"])) is None:
        raise DataError(f"{file} has no label column among {some(table.header)}; call it `label`")
    rows = zip(paths, table.cells(column, None), strict=True)
    pairs = ((path.replace("\\", "/"), label) for path, label in rows)
    return [(path, label) for path, label in pairs if "/" in path or named_like_an_image(path)]


def read_paths(
    table: Table, query: Query, image: int | None = None, wanted: Callable[[str], bool] = bool
) -> Listed:
    """The rows of a table whose images are files, and `wanted`. Each file counts once."""
    image = image_column(table, query) if image is None else image
    paths = locate(table, image, query)
    rows = [row for row, path in enumerate(paths) if path and wanted(path)]
    if "" in paths:
        absent = (row for row, path in enumerate(paths) if not path)
        query.skipped += [Skipped(table.place(row), "names no image") for row in absent]
    rows, found = choose_rows(table, rows, image, query, paths)
    labels = None if found is None else list(found.names)
    paths = [paths[row] for row in rows]
    if len(set(paths)) < len(paths) or (labels and "" in labels):
        kept = _once_each(table, rows, paths, labels, query)
        paths, labels = [paths[at] for at in kept], labels and [labels[at] for at in kept]
    numbers = found.numbers if found else {}
    if labels and not table.headed and (named := _folder_names(paths, labels)):
        query.note("label numbers are named after their images' folders")
        labels, numbers = [named[x] for x in labels], {class_key(x): named[x] for x in named}
    return Listed(paths, labels, numbers)


def choose_rows(
    table: Table, rows: list[int], image: int, query: Query, paths: Sequence[str] = ()
) -> tuple[list[int], Labels | None]:
    """Those of `rows` in the domain and split that were asked for, and their labels if wanted."""
    split, splits = _split_column(table, rows, image, query)
    rows = _in_domain(table, rows, query)
    if split is not None:
        rows = _in_split(table, rows, splits, f"column {table.header[split]!r}", query)
    elif query.pending("split") and (splits := _split_folders(paths)):
        rows = _in_split(table, rows, splits, "the images' folders", query)
    elif table.file:
        query.accept_own_split(*own_names(table.file))

    if paths and query.location.label == "folders" and table.find(["folders"]) is None:
        query.option("label")
        query.note("labels from the name of each image's folder")
        return rows, Labels([_folder(paths[row]) for row in rows], {}) if query.labelled else None
    if not query.labelled:
        table.named(query, "label")
        return rows, None
    return rows, read_labels(table, rows, image, split, query) if rows else Labels([], {})


def _in_domain(table: Table, rows: list[int], query: Query) -> list[int]:
    column, wanted = table.find(["domain"]), query.pending("domain")
    query.chose |= bool(wanted)
    if column is None:
        if wanted:
            raise DataError(
                f"{table.name} has no domain column among {some(table.header)}; "
                f"head one `domain`, or leave out domain={wanted}"
            )
        return rows
    cells = table.cells(column, None)
    counts = Counter(cells[row] for row in rows)
    query.applied.add("domain")
    chosen = {name for name in counts if not wanted or domain_key(name) == domain_key(wanted)}
    if wanted and not chosen:
        raise DataError(f"{query.name}: no domain {wanted!r} in {some(sorted(counts))}")
    listed = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(12))
    query.note(f"domains by column {table.header[column]!r}: {listed}; using {wanted or 'all'}")
    return [row for row in rows if cells[row] in chosen]


def _split_column(
    table: Table, rows: list[int], image: int, query: Query
) -> tuple[int | None, Sequence[str]]:
    """The column headed `split`, or that holds only splits' names, or a flag such as is_valid."""
    taken = {*LABEL_COLUMNS, "domain", plain(query.location.label or "label")}
    if (column := table.find(["split"])) is not None and "split" not in taken:
        return column, table.cells(column, None)
    others = [column for column in range(len(table.header)) if column != image]
    for column in others:
        heading, top = table.header[column], table.cells(column, SAMPLED_ROWS)
        flag = role_of(heading) if other_words(heading) == ("is",) else None
        if plain(heading) in taken or not (flag or any(map(role_of, set(top)))):
            continue
        cells = table.cells(column, None)
        values = {cells[row] for row in rows} - {""}
        if flag and {value.lower() for value in values} <= _YES | _NO:
            opposite = "test" if flag == "train" else "train"
            return column, [flag if cell.lower() in _YES else opposite for cell in cells]
        # A lone `train` may be a class.
        if are_splits(values) and (len(values) > 1 or (values and len(others) > 1)):
            return column, cells
    return None, ()


def _split_folders(paths: Sequence[str]) -> list[str]:
    """For each path, the first folder in which the paths differ, if those are splits."""
    folders = {path.rpartition(os.sep)[0] for path in paths if path}
    shared = os.path.commonpath(folders) if folders else ""
    names = {folder: Path(os.path.relpath(folder, shared), "_").parts[0] for folder in folders}
    if not (names and are_splits(set(names.values()))):
        return []
    return [names.get(path.rpartition(os.sep)[0], "") for path in paths]


def _in_split(
    table: Table, rows: list[int], splits: Sequence[str], where: str, query: Query
) -> list[int]:
    counts = Counter(splits[row] for row in rows)
    blank = counts.pop("", 0)
    wanted = query.location.split or query.usual_split
    # A split's own file or folder may part its rows further, as into public and private.
    if not counts or ("split" in query.applied and not matching(wanted, counts)):
        return rows
    chosen = query.choose_splits(counts, where) | ({""} if wanted == "all" else set())
    if blank and "" not in chosen:
        query.skipped += [Skipped(table.place(r), "is in no split") for r in rows if not splits[r]]
    return [row for row in rows if splits[row] in chosen]


def _once_each(
    table: Table, rows: list[int], paths: list[str], labels: list[str] | None, query: Query
) -> list[int]:
    """The position of each file's first row that has a label."""
    first: dict[str, int] = {}
    for at, path in enumerate(paths):
        if labels and not labels[at]:
            query.skipped.append(Skipped(path, NO_LABEL))
        elif (earlier := first.setdefault(path, at)) != at:
            place = f"{table.unit} {table.places[rows[earlier]]}"
            if labels and labels[at] != labels[earlier]:
                raise DataError(
                    f"{table.name} gives {path} two labels: {labels[earlier]!r} in {place} and "
                    f"{labels[at]!r} in {table.unit} {table.places[rows[at]]}. Keep one of them"
                )
            query.skipped.append(Skipped(table.place(rows[at]), f"repeats {place}"))
    return list(first.values())


def _folder(path: str) -> str:
    return path.replace(os.sep, "/").rpartition("/")[0].rpartition("/")[2]


def _folder_names(paths: list[str], labels: list[str]) -> dict[str, str]:
    """Where label numbers match the images' folders one to one, those name them."""
    if not all(map(str.isdecimal, set(labels))):
        return {}
    pairs = set(zip(labels, map(_folder, paths), strict=True))
    names = dict(pairs)
    one_to_one = len(pairs) == len(names) == len(set(names.values())) > 1
    return names if one_to_one and not any(map(str.isdecimal, names.values())) else {}
