"""One entry point for every kind of data."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from da_data.domain import Domain, Skipped
from da_data.errors import DataError
from da_data.files import IMAGE_SUFFIXES, TABLE_SUFFIXES, iterate_images
from da_data.folders import read_folder
from da_data.location import OPTIONS, Location, is_benchmark, resolve
from da_data.query import Query
from da_data.rows import open_table, read_paths
from da_data.sidecars import METADATA
from da_data.splits import role_of

if TYPE_CHECKING:
    from datasets import Dataset

type Data = str | os.PathLike[str] | Dataset | Domain

_NEEDS = {
    "config": "is not on the Hub",
    "revision": "is not on the Hub",
    "split": "has no such split: no split column, and no folders or files named like splits",
    "image": "has no columns",
    "label": "has no columns; for folders, use label=folders or label=subfolders",
    "domain": "has no such domain",
    "folder": "is no table of paths",
}


class Stream(NamedTuple):
    images: Iterator[tuple[str, str | bytes]]
    """The name of each, and its path or content."""
    value_range: tuple[float, float] | None = None
    rules: tuple[str, ...] = ()


def load_domain(data: Data, *, labelled: bool = True, split: str = "train") -> Domain:
    """Read a folder, a list, a CSV, JSON or Parquet file, a Hub id, a benchmark or a `Dataset`.

    With `labelled=False` no label is read at all. `split` applies where the data has several.
    """
    if isinstance(data, Domain):
        if labelled:
            data.required_labels()
        return data if labelled else data.without_labels()
    if not isinstance(data, str | os.PathLike):
        from da_data import tables

        name = getattr(getattr(data, "info", None), "dataset_name", None) or "dataset"
        return tables.read_dataset(data, Query(Location(name, ""), labelled, split))

    typed = Location.parse(os.fspath(data))
    value_range = typed.value_range()
    location, local = resolve(typed)
    query = Query(location, labelled, split, applied={"range", "alike"})
    domain = _read(query, local)
    _refuse_unused_options(typed, query)
    public_name = typed.path if not local or is_benchmark(typed) else None
    return replace(domain, public_name=public_name, value_range=value_range)


def stream_images(name: str, skipped: list[Skipped]) -> Stream:
    """The images of one file, beneath a folder, or in any other data.

    A folder is walked as it is read. A bad `name` fails at once, before the first image.
    """
    typed = Location.parse(name)
    path, value_range = Path(typed.path).expanduser(), typed.value_range()
    if path.is_file() and path.suffix.lower() not in TABLE_SUFFIXES:
        _refuse_unused_options(typed, Query(typed, False, "test", applied={"range"}))
        return Stream(iter([(typed.path, str(path))]), value_range)
    whole = not any(getattr(typed, key) for key in OPTIONS if key != "range")
    if whole and typed.path and path.is_dir() and not _holds_arrow(path):
        return Stream(((file, file) for file in iterate_images(path, skipped)), value_range)
    domain = load_domain(name, labelled=False, split="test")
    skipped += domain.skipped
    images = ((domain.image_name(i), domain.image(i)) for i in range(len(domain)))
    return Stream(images, value_range, domain.rules)


def _refuse_unused_options(typed: Location, query: Query) -> None:
    for key in OPTIONS:
        if getattr(typed, key) and (value := query.pending(key)):
            cause = _NEEDS.get(key, "has no classes")
            raise DataError(f"{typed.name}: leave out {key}={value}, as {typed.path} {cause}")


def _read(query: Query, local: bool) -> Domain:
    path = Path(query.location.path)
    suffix = path.suffix.lower()
    if not local or suffix == ".parquet" or (path.is_dir() and _holds_arrow(path)):
        return _read_arrow(path, query, local)
    if path.is_dir():
        if (inner := query.pending("domain")) and _is_own_data(path / inner):
            query.applied.add("domain")
            query.location = replace(query.location, path=str(path / inner))
            return _read(query, local)
        listing = path / "image_list.txt"
        # VisDA's test folders are not classes; the list beside them has the labels.
        if not (query.labelled and listing.is_file() and (path / "trunk00").is_dir()):
            return read_folder(path, query)
        path = listing
    elif suffix in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path} is a workbook; save its sheet as `CSV UTF-8`")
    elif suffix in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"):
        raise DataError(f"{path} is an archive; unpack it and pass the folder")
    elif suffix in IMAGE_SUFFIXES:
        raise DataError(f"{path} is not a folder, an image list, a CSV file or a Parquet file")
    return query.domain(*read_paths(open_table(path, query), query))


def _is_own_data(folder: Path) -> bool:
    """Whether a domain's folder can be read without a table above it."""
    return folder.is_dir() and not any((folder.parent / name).exists() for name in METADATA)


def _read_arrow(path: Path, query: Query, local: bool) -> Domain:
    import datasets  # It takes a second that other data can save.

    from da_data import arrow, tables

    if not local:
        return tables.read_hub(query)
    if path.is_dir() and _saved_to_disk(path):
        return tables.read_dataset(datasets.load_from_disk(str(path)), query)
    files = _parquet_files(path) if path.is_dir() else [path]
    by_split = defaultdict(list)
    for file in files:
        name = re.sub(r"[-_.](?:part[-_]?)?\d+(?:-of-.*)?$", "", file.stem)  # A shard's number.
        by_split[name if path.is_dir() and role_of(name) else ""].append(file)
    if splits := {name: group for name, group in by_split.items() if name}:
        counts = {name: sum(map(arrow.parquet_rows, group)) for name, group in splits.items()}
        chosen = query.choose_splits(counts, "file name", lone=query.location.unsplit)
        files = [file for name in sorted(chosen) for file in splits[name]]
    return tables.read_dataset(arrow.open_parquet(files, query), query, files[0])


def _holds_arrow(folder: Path) -> bool:
    return _saved_to_disk(folder) or bool(_parquet_files(folder))


def _saved_to_disk(folder: Path) -> bool:
    one = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return one or (folder / "dataset_dict.json").is_file()


def _parquet_files(folder: Path) -> list[Path]:
    found = [*folder.glob("*.parquet"), *folder.glob("data/*.parquet")]
    return sorted(x for x in found if not x.name.startswith(".") and x.name not in METADATA)
