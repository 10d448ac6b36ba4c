"""Parquet files, Hub data sets and `datasets.Dataset` objects.

Labels are read from Arrow without decoding an image, and images stay memory-mapped.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import datasets
import huggingface_hub
import numpy as np
import pyarrow as pa
from datasets.utils import logging as datasets_logging

from da_data.columns import IMAGE_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, find_column
from da_data.domain import Domain, Skipped, some
from da_data.errors import DataError
from da_data.location import Location, domain_key

_HUB_TIMEOUT_SECONDS = 5


class ArrowImages(Sequence[str | bytes]):
    """An Arrow column of encoded images, of paths, or of `datasets.Image` pairs of the two."""

    def __init__(self, column: pa.ChunkedArray, folder: Path):
        self.column, self.folder = column, folder

    def __len__(self) -> int:
        return len(self.column)

    @overload
    def __getitem__(self, index: int) -> str | bytes: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str | bytes]: ...
    def __getitem__(self, index: int | slice) -> str | bytes | Sequence[str | bytes]:
        if isinstance(index, slice):
            return ArrowImages(self.column[index], self.folder)
        value = self.column[index].as_py()
        if isinstance(value, dict):
            value = value.get("bytes") or value.get("path")
        return str(self.folder / value) if isinstance(value, str) else value or b""


def read_parquet(files: Sequence[Path], labelled: bool, location: Location) -> Domain:
    try:
        with _no_progress_bars():
            dataset = datasets.Dataset.from_parquet([str(file.absolute()) for file in files])
    except (pa.ArrowException, datasets.exceptions.DatasetGenerationError, ValueError) as error:
        raise DataError(
            f"cannot read {location.name} as Parquet: {error.__cause__ or error}"
        ) from error
    return read_dataset(dataset, labelled, location, files[0].parent)


def read_hub(location: Location, labelled: bool, split: str) -> Domain:
    advice = (
        "To use a local copy, pass its folder or Parquet file, or keep it under the folder "
        "that DA_DATA names"
    )
    try:
        with _offline_unless_reachable():
            dataset = datasets.load_dataset(
                location.path, location.config, split=split, revision=location.revision
            )
    except Exception as error:  # The HTTP client's errors share no base class with the rest.
        reason = str(error).strip().partition("\n")[0]
        raise DataError(
            f"{location.name} is no local path, and loading {location.path} from the Hub "
            f"failed: {reason.rstrip('.')}. {advice}"
        ) from error
    return read_dataset(dataset, labelled, location, Path())


def read_dataset(
    dataset: datasets.Dataset, labelled: bool, location: Location, folder: Path
) -> Domain:
    name = location.name
    typed = [key for key, kind in dataset.features.items() if isinstance(kind, datasets.Image)]
    image = _column(dataset, name, "image", location.image, (*IMAGE_COLUMNS, *typed, *PATH_COLUMNS))
    kind = dataset.data.schema.field(image).type
    if pa.types.is_primitive(kind) or (pa.types.is_nested(kind) and not pa.types.is_struct(kind)):
        raise DataError(f"the {image} column of {name} holds {kind}; cast it to datasets.Image")
    # Through the dataset's own order, so that a selection or a shuffle is respected.
    table = dataset.with_format("arrow")[:]
    store = ArrowImages(table[image], folder)

    rows = np.arange(len(table))
    if location.domain:
        column = _column(dataset, name, "domain", None, ("domain",))
        domains, _ = _names(table[column], dataset.features[column])
        keys = {domain: domain_key(domain) for domain in set(domains)}
        rows = rows[[keys[domain] == domain_key(location.domain) for domain in domains]]
        if len(rows) == 0:
            raise DataError(f"{name}: no domain {location.domain!r} in {some(sorted(keys))}")
    if not labelled:
        return Domain.of(name, store).select(rows)

    typed = [key for key, kind in dataset.features.items() if isinstance(kind, datasets.ClassLabel)]
    others = [key for key in typed if key != "domain"]
    column = _column(dataset, name, "label", location.label, (*LABEL_COLUMNS, *others))
    if pa.types.is_nested(table[column].type):
        raise DataError(f"the {column} column of {name} holds lists; an image takes one label")
    labels, numbers = _names(table[column].take(rows), dataset.features[column])
    known = np.array([label != "" for label in labels], dtype=bool)
    skipped = [Skipped(f"{name}#{row}", "has no label") for row in rows[~known]]
    kept = [label for label in labels if label]
    return replace(
        Domain.of(name, [b""] * len(kept), kept, numbers, skipped), store=store, rows=rows[known]
    )


def _column(
    dataset: datasets.Dataset, name: str, role: str, given: str | None, usual: Sequence[str]
) -> str:
    columns: list[str] = dataset.column_names
    if (position := find_column(name, columns, [given] if given else usual)) is not None:
        return columns[position]
    hint = "" if role == "domain" else f"; name it by adding ?{role}=COLUMN"
    raise DataError(
        f"{name} has no {given or role} column among {some(dataset.column_names)}{hint}"
    )


def _names(column: pa.ChunkedArray, feature: Any) -> tuple[list[str], dict[str, str]]:
    """Each row's class name, empty where it has none, and the name of each label number."""
    values = column.to_pylist()
    if isinstance(feature, datasets.ClassLabel):
        numbers = {str(number): name for number, name in enumerate(feature.names)}
        return [numbers.get(str(value), "") for value in values], numbers
    return [_text(value) for value in values], {}


def _text(value: object) -> str:
    if value is None or value != value:  # NaN
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    enabled = datasets_logging.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if enabled:
            datasets.enable_progress_bars()


@contextmanager
def _offline_unless_reachable() -> Iterator[None]:
    """Without a network the client retries for minutes; offline, it reads its cache at once."""
    before = datasets.config.HF_HUB_OFFLINE
    try:
        huggingface_hub.get_session().head(
            huggingface_hub.constants.ENDPOINT, timeout=_HUB_TIMEOUT_SECONDS
        )
    except Exception:  # The HTTP client's own error types change between its releases.
        datasets.config.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        datasets.config.HF_HUB_OFFLINE = before
