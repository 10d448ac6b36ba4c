"""One entry point for every kind of data."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from da_data.domain import Domain, Skipped
from da_data.errors import DataError
from da_data.folders import IMAGE_SUFFIXES, iterate_images, read_folder
from da_data.listings import read_csv, read_list
from da_data.location import TABLE_SUFFIXES, Location, is_benchmark, resolve

if TYPE_CHECKING:
    from datasets import Dataset

Data: TypeAlias = "str | os.PathLike[str] | Dataset | Domain"


def load_domain(data: Data, *, labelled: bool = True, split: str = "train") -> Domain:
    """Read a folder, a list, a CSV or Parquet file, a Hub id, a benchmark or a `Dataset`.

    With `labelled=False` no label is read at all. `split` applies where the data has several.
    """
    if isinstance(data, Domain):
        if labelled:
            data.required_labels()
        return data if labelled else data.without_labels()
    if not isinstance(data, str | os.PathLike):
        return _read_object(data, labelled, split)

    typed = Location.parse(os.fspath(data))
    location, local = resolve(typed)
    domain = _read(location, local, labelled, split)
    return replace(domain, public_name=typed.path if not local or is_benchmark(typed) else None)


def stream_images(name: str, skipped: list[Skipped]) -> Iterator[tuple[str, str | bytes]]:
    """The name and content of each image in one file, beneath a folder, or in any other data.

    A folder is walked as it is read. A bad `name` fails at once, before the first image.
    """
    path = Path(name).expanduser()
    if path.is_file() and path.suffix.lower() not in TABLE_SUFFIXES:
        return iter([(name, str(path))])
    if path.is_dir() and not _parquet_files(path):
        return ((file, file) for file in iterate_images(path, skipped))
    domain = load_domain(name, labelled=False, split="test")
    skipped += domain.skipped
    return ((domain.image_name(i), domain.image(i)) for i in range(len(domain)))


def _read(location: Location, local: bool, labelled: bool, split: str) -> Domain:
    split = location.split or split
    path = Path(location.path)
    suffix = path.suffix.lower()
    if not local or suffix == ".parquet" or (path.is_dir() and _parquet_files(path)):
        from da_data import tables  # Importing `datasets` takes a second that folders can save.

        if not local:
            return tables.read_hub(location, labelled, split)
        return tables.read_parquet(_split_files(path, split), labelled, location)
    if location.domain:
        return load_domain(path / location.domain, labelled=labelled, split=split)
    if path.is_dir():
        listing = path / "image_list.txt"
        # VisDA's test folders are not classes; the list beside them has the labels.
        if labelled and listing.is_file() and (path / "trunk00").is_dir():
            return read_list(listing, labelled, location.name)
        return read_folder(path, labelled, split, location.name)
    if suffix in (".csv", ".tsv"):
        return read_csv(path, labelled, location.name, location.image, location.label)
    if suffix in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path} is a workbook; save its sheet as `CSV UTF-8`")
    if suffix in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"):
        raise DataError(f"{path} is an archive; unpack it and pass the folder")
    if suffix in IMAGE_SUFFIXES:
        raise DataError(f"{path} is not a folder, an image list, a CSV file or a Parquet file")
    return read_list(path, labelled, location.name)


def _read_object(data: object, labelled: bool, split: str) -> Domain:
    import datasets

    from da_data import tables

    if isinstance(data, datasets.DatasetDict):
        if split not in data:
            raise DataError(f"the DatasetDict has no {split} split; pass one of {list(data)}")
        data = data[split]
    if not isinstance(data, datasets.Dataset):
        raise DataError(f"expected a path, a name or a datasets.Dataset, not {type(data).__name__}")
    domain = tables.read_dataset(data, labelled, Location("dataset", ""), Path())
    return replace(domain, name=data.info.dataset_name or domain.name)


def _parquet_files(folder: Path) -> list[Path]:
    found = [*folder.glob("*.parquet"), *folder.glob("data/*.parquet")]
    return sorted(file for file in found if not file.name.startswith("."))


def _split_files(path: Path, split: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    by_split: dict[str, list[Path]] = {}
    for file in _parquet_files(path):
        named = re.search(r"(?<![a-z])(train|test|validation|val|extra)(?![a-z])", file.stem)
        by_split.setdefault(named[1] if named else "", []).append(file)
    if split not in by_split and set(by_split) != {""}:
        splits = ", ".join(filter(None, by_split))
        raise DataError(f"{path} has no {split} split, only {splits}; add ?split=NAME to choose")
    return by_split.get(split) or by_split[""]
