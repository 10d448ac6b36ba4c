"""Finding the image and label columns of a table, whatever its format."""

import re
from collections.abc import Sequence

from da_data.errors import DataError

IMAGE_COLUMNS = ("image", "img")
PATH_COLUMNS = ("path", "filepath", "imagepath", "file", "filename")
LABEL_COLUMNS = ("label", "labels", "class", "classname", "category", "labelname")


def find_column(table: str, header: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The position of the first of `wanted` in `header`, ignoring case and word separators."""
    plain = [_plain(heading) for heading in header]
    for name in map(_plain, wanted):
        if plain.count(name) > 1:
            raise DataError(f"{table} has more than one column called {name!r}")
        if name in plain:
            return plain.index(name)
    return None


def _plain(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading).casefold()
