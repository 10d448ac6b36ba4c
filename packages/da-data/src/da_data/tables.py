"""Parquet files, Hub data sets and `datasets.Dataset` objects.

Labels are read from Arrow without decoding an image, and images stay memory-mapped.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import overload
from urllib.parse import quote

import datasets
import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from datasets.data_files import DataFilesDict
from datasets.utils.file_utils import xopen

from da_data.arrow import as_table, in_order
from da_data.columns import ID_COLUMNS, IMAGE_COLUMNS, PATH_COLUMNS
from da_data.domain import Domain, Skipped
from da_data.errors import DataError
from da_data.names import some
from da_data.query import NO_LABEL, Query
from da_data.rows import choose_rows, read_paths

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
        if isinstance(value, str) and value.startswith("zip://"):  # A member of an archive.
            with suppress(OSError), xopen(value, "rb") as member:
                return bytes(member.read())
        return str(self.folder / value) if isinstance(value, str) else value or b""


def read_hub(query: Query) -> Domain:
    location = query.location
    advice = (
        "To use a local copy, pass its folder or Parquet file, or keep it under the folder "
        "that DA_DATA names"
    )
    try:
        with _offline_unless_reachable():
            splits = _download(query)
    except DataError:
        raise
    except Exception as error:  # The HTTP client's errors share no base class with the rest.
        reason = str(error).strip().partition("\n")[0]
        raise DataError(
            f"{location.name} is no local path, and loading {location.path} from the Hub "
            f"failed: {reason.rstrip('.')}. {advice}"
        ) from error
    return read_dataset(splits, query)


def _download(query: Query) -> datasets.Dataset | datasets.DatasetDict:
    """Only the splits that are wanted: `load_dataset` fetches all, whichever it is asked for."""
    name, revision = (query.location.path, query.option("config")), query.option("revision")
    # The library would take a part for the whole, so each choice has a cache of its own.
    asked = quote(query.location.split or query.usual_split, safe="")
    cache = str(Path(datasets.config.HF_DATASETS_CACHE, f"split={asked}"))
    try:
        builder = datasets.load_dataset_builder(*name, revision=revision, cache_dir=cache)
    except ConnectionError, ValueError:  # Offline, the usual cache may hold the whole.
        return datasets.load_dataset(*name, revision=revision)
    files = builder.config.data_files or {}
    if len(files) < 2:
        builder.download_and_prepare()
        return builder.as_dataset()
    known = builder.info.splits or {}
    counts = {str(name): known[name].num_examples if name in known else None for name in files}
    chosen = query.choose_splits(counts, "the data set")
    builder.config.data_files = DataFilesDict({n: files[n] for n in files if str(n) in chosen})
    builder.download_and_prepare(verification_mode="no_checks")  # It would miss the others.
    return datasets.concatenate_datasets(list(builder.as_dataset().values()))


def read_dataset(data: object, query: Query, file: Path | None = None) -> Domain:
    """`file` is where paths in the data start."""
    dataset = _chosen_split(data, query) if isinstance(data, datasets.DatasetDict) else data
    if not isinstance(dataset, datasets.Dataset):
        raise DataError(f"expected a path, a name or a datasets.Dataset, not {type(data).__name__}")
    table = as_table(dataset, query.name, file)
    typed = [key for key, kind in dataset.features.items() if isinstance(kind, datasets.Image)]
    image = table.named(query, "image")
    if image is None:
        image = table.find([*IMAGE_COLUMNS, *typed, *PATH_COLUMNS, *(ID_COLUMNS if file else ())])
    if image is None:
        raise DataError(
            f"{query.name} has no image column among {some(table.header)}; "
            f"name it as in {query.words('image=COLUMN')}"
        )
    column = in_order(dataset)[table.header[image]]
    kind = column.type
    if file and (pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string())):
        return query.domain(*read_paths(table, query, image))
    if pa.types.is_primitive(kind) or (pa.types.is_nested(kind) and not pa.types.is_struct(kind)):
        raise DataError(
            f"the {table.header[image]} column of {query.name} holds {kind}; "
            "cast it to datasets.Image"
        )

    store = ArrowImages(column, file.parent if file else Path())
    rows, labels = choose_rows(table, list(range(len(dataset))), image, query)
    names = None
    if labels:
        pairs = list(zip(rows, labels.names, strict=True))
        query.skipped += [Skipped(f"{query.name}#{r}", NO_LABEL) for r, name in pairs if not name]
        rows, names = [r for r, name in pairs if name], [name for _, name in pairs if name]
    domain = query.domain([b""] * len(rows), names, labels.numbers if labels else None)
    return replace(domain, store=store, rows=np.array(rows))


def _chosen_split(splits: datasets.DatasetDict, query: Query) -> datasets.Dataset:
    counts = {str(name): len(split) for name, split in splits.items()}
    if len(counts) == 1 and "split" in next(iter(splits.values())).column_names:
        return next(iter(splits.values()))
    chosen = query.choose_splits(counts, "the data set", lone=query.location.unsplit)
    return datasets.concatenate_datasets([splits[name] for name in counts if name in chosen])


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
