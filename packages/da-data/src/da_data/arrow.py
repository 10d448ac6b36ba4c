"""Parquet files and `datasets.Dataset` objects, as tables of text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet
from datasets.utils import logging as datasets_logging

from da_data.columns import Table
from da_data.errors import DataError
from da_data.query import Query
from da_data.records import as_cell


def open_parquet(files: Sequence[Path], query: Query) -> datasets.Dataset:
    try:
        with _no_progress_bars():
            return datasets.Dataset.from_parquet([str(file.absolute()) for file in files])
    except (pa.ArrowException, datasets.exceptions.DatasetGenerationError, ValueError) as error:
        raise DataError(
            f"cannot read {query.name} as Parquet: {error.__cause__ or error}"
        ) from error


def parquet_rows(file: Path) -> int:
    with suppress(pa.ArrowException):  # `open_parquet` names a damaged file, if it is wanted.
        return int(pyarrow.parquet.read_metadata(file).num_rows)
    return 0


def as_table(dataset: datasets.Dataset, name: str, file: Path | None) -> Table:
    arrow, header = in_order(dataset), dataset.column_names
    declared = {
        position: {str(number): label for number, label in enumerate(feature.names)}
        for position, feature in enumerate(dataset.features[heading] for heading in header)
        if isinstance(feature, datasets.ClassLabel)
    }

    def cells(position: int, most: int | None) -> list[str]:
        column = arrow[header[position]][:most]
        if pa.types.is_struct(column.type) or column.type in (pa.binary(), pa.large_binary()):
            return [""] * len(column)  # Images, which stay on the disk.
        texts = map(as_cell, column.to_pylist())
        return [declared[position].get(x, "") for x in texts] if position in declared else [*texts]

    rows = range(len(dataset))
    return Table(
        name, header, cells, rows, "row", file, blank_is_unlabelled=True, declared=declared
    )


def in_order(dataset: datasets.Dataset) -> pa.Table:
    """Through the data set's own order, so that a selection or a shuffle is respected."""
    return dataset.with_format("arrow")[:]


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    enabled = datasets_logging.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if enabled:
            datasets.enable_progress_bars()
