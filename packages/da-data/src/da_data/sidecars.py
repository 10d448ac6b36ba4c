"""Tables that lie in a folder of images, and label them."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from da_data.domain import Skipped
from da_data.errors import DataError
from da_data.labels import NoLabels
from da_data.query import Query
from da_data.rows import Listed, open_table, read_paths

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv")
"""Tables that belong to their folder, as Hugging Face and Roboflow write them."""

_NOT_LABELS = re.compile(r"submission|prediction|\.(?:txt|lst)$", re.IGNORECASE)
_TABLES_TRIED = 8


def is_metadata(table: str) -> bool:
    return Path(table).name.lower() in METADATA


def absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - Path is five times slower.


def by_tables(files: Sequence[str], paths: Collection[str], query: Query) -> Listed | None:
    """Those of `paths` that the tables list, or `None` if the tables have nothing to say."""
    images = {absolute(path): path for path in paths}

    def wanted(path: str) -> bool:
        return absolute(path) in images or not Path(path).exists()

    chosen: dict[str, tuple[str, str]] = {}
    numbers: dict[str, str] = {}
    readings = []
    for file in files:
        readings.append(each := query.part())
        try:
            table = replace(open_table(Path(file), each), blank_is_unlabelled=True)
            listed = read_paths(table, each, wanted=wanted)
        except DataError as error:
            # Captions are no labels. A target needs no table, unless that chooses among its rows.
            if isinstance(error, NoLabels) or not (query.labelled or each.chose):
                return None
            raise
        numbers |= listed.numbers
        for path, label in zip(
            listed.paths, listed.labels or [""] * len(listed.paths), strict=True
        ):
            earlier, where = chosen.setdefault(absolute(path), (label, file))
            if earlier != label:
                raise DataError(
                    f"{path} has two labels: {earlier!r} in {where} and {label!r} in {file}"
                )
    narrowed = any(each.chose for each in readings)
    for each in readings:
        query.applied |= each.applied
    if not (query.labelled or narrowed):
        return None

    query.skipped[:] = [entry for entry in query.skipped if entry.name not in files]
    for each in readings:
        query.rules += [rule for rule in each.rules if len(files) <= _TABLES_TRIED]
        query.skipped += each.skipped
    if len(files) > _TABLES_TRIED:
        query.note(f"labels from {len(files):,} tables such as {files[0]}")
    query.skipped += [Skipped(path, "listed, but not there") for path in chosen.keys() - images]
    if not narrowed:
        noted = chosen.keys() | {absolute(entry.name) for entry in query.skipped}
        reason = f"not in {Path(files[0]).name}"
        query.skipped += [Skipped(path, reason) for key, path in images.items() if key not in noted]
    kept = [path for path in chosen if path in images]
    labels = [chosen[path][0] for path in kept] if query.labelled else None
    return Listed([images[path] for path in kept], labels, numbers)


def may_label(tables: Sequence[str]) -> list[str]:
    """Those of a folder's other tables that are worth opening."""
    found = [x for x in tables if not (is_metadata(x) or _NOT_LABELS.search(Path(x).name))]
    return found if len(found) <= _TABLES_TRIED else []  # Many are one for each image.


def labels_given(file: str, paths: Collection[str], query: Query) -> dict[str, str]:
    """The labels that a table gives to most of `paths`; none if it is about something else."""
    trial = Query(replace(query.location, split="all", domain=None), True, query.usual_split)
    try:
        table = replace(open_table(Path(file), trial), blank_is_unlabelled=True)
        if table.find(["confidence"]) is not None:  # Our own predictions.
            return {}
        listed = read_paths(table, trial)
    except DataError, OSError:
        return {}
    labels = dict(zip(map(absolute, listed.paths), listed.labels or (), strict=True))
    given = {path: label for path in paths if (label := labels.get(absolute(path)))}
    return given if 2 * len(given) > len(paths) else {}
