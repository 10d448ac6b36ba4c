"""Features of a frozen backbone, kept on disk between runs."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from da_data.errors import DataError


class FeatureCache:
    """One SQLite file for each `extractor`, with one row for each image's hash.

    `extractor` must change with anything that changes the features. Both keys then describe
    content, not names or dates, so a hit cannot be stale.
    """

    def __init__(self, extractor: str):
        shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = Path(os.environ.get("DA_CACHE") or shared / "da-adapt")
        self.path = folder / "features" / f"{extractor}.sqlite"

    def get(self, digests: Sequence[bytes]) -> dict[bytes, NDArray[np.float32]]:
        with self._connection() as database:
            query = "SELECT features FROM features WHERE digest = ?"
            rows = ((digest, database.execute(query, (digest,)).fetchone()) for digest in digests)
            return {digest: np.frombuffer(row[0], np.float32) for digest, row in rows if row}

    def missing(self, digests: Sequence[bytes]) -> list[int]:
        """The positions of the digests that have no features yet."""
        with self._connection() as database:
            query = "SELECT 1 FROM features WHERE digest = ?"
            found = (database.execute(query, (digest,)).fetchone() for digest in digests)
            return [position for position, row in enumerate(found) if row is None]

    def put(self, features: Mapping[bytes, NDArray[np.float32]]) -> None:
        with self._connection() as database:
            rows = ((digest, row.tobytes()) for digest, row in features.items())
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS features (digest BLOB PRIMARY KEY, features BLOB)"
                )
                yield database
        except (sqlite3.Error, OSError) as error:
            raise DataError(
                f"cannot use the feature cache {self.path}: {error}. Delete it, free some space, "
                "or point DA_CACHE at another folder"
            ) from error
