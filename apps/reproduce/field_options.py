"""The command line of the scripts that record rows on the field suite's features."""

import argparse
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Self

from field_data import Shelf


@dataclass(frozen=True)
class Options:
    shelves: Callable[[str], Shelf]
    """By backbone."""
    measuring: bool
    only: str
    again: bool

    @classmethod
    def parse(cls, description: str | None) -> Self:
        parser = argparse.ArgumentParser(description=description)
        add = parser.add_argument
        add("--data", type=Path, help="the folder that holds field/; without it, only write tables")
        add("--only", default="", metavar="REGEX", help="the rows whose key in the record matches")
        add("--again", action="store_true", help="also the rows that are already recorded")
        given = parser.parse_args()
        return cls(cache(partial(Shelf, given.data)), bool(given.data), given.only, given.again)

    def wants(self, key: str, recorded: Collection[str]) -> bool:
        due = self.again or key not in recorded
        return self.measuring and due and bool(re.search(self.only, key))
