"""A table as text, whatever its format, and what its columns are for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from da_data.errors import DataError
from da_data.files import named_like_an_image
from da_data.names import some
from da_data.query import Query

IMAGE_COLUMNS = ("image", "img")
PATH_COLUMNS = (
    *("path", "filepath", "imagepath", "file", "filename"),
    *("filepaths", "imgpath", "imagefile", "imagefilename", "imageurl"),
)
ID_COLUMNS = ("imageid", "imgid", "imagename", "imgname", "fileid", "photo", "idcode", "id", "name")
LABEL_COLUMNS = (
    *("label", "labels", "class", "classname", "category", "labelname"),
    *("choice", "target", "classid", "labelid", "categoryid"),
)
BOOKKEEPING = (
    *("", "id", "index", "unnamed:0", "domain", "width", "height", "size", "date", "time", "url"),
    *("text", "caption", "prompt", "description", "note", "notes", "comment", "comments", "fold"),
    *("remark", "remarks"),
    *("annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement", "license"),
)
SEVERAL = "\x1f"
"""Joins the values of a cell that holds a list."""

SAMPLED_ROWS = 50


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    cells: Callable[[int, int | None], Sequence[str]]
    """The first rows of a column, or all for `None`. A cell with no value is empty."""
    places: Sequence[int]
    """The number by which a message calls each row."""
    unit: str = "line"
    file: Path | None = None
    headed: bool = True
    """Otherwise the columns are called 1, 2 and so on."""
    blank_is_unlabelled: bool = False
    """Otherwise an empty label is taken for a slip."""
    declared: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """For each column of declared classes, the name of each number."""

    @classmethod
    def of_rows(
        cls,
        file: Path,
        header: Sequence[str] | None,
        rows: Sequence[Sequence[str]],
        places: Sequence[int],
        unit: str = "line",
    ) -> Self:
        def cells(column: int, most: int | None) -> list[str]:
            found = [row[column].strip() if column < len(row) else "" for row in rows[:most]]
            if "'" not in "".join(found):
                return found
            # Our own CSV files put an apostrophe before what a spreadsheet would run as a formula.
            return [c[1:] if c[:2] in ("'=", "'+", "'-", "'@") else c for c in found]

        numbers = [str(n + 1) for n in range(max(map(len, rows), default=1))]
        names = [heading.strip() for heading in header or numbers]
        exported = unit == "item" or "annotation_id" in names
        return cls(str(file), names, cells, places, unit, file, header is not None, exported)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.places[row]}"

    def find(self, wanted: Sequence[str]) -> int | None:
        """The position of the first of `wanted`, ignoring case and word separators."""
        headings = [plain(heading) for heading in self.header]
        for name in map(plain, wanted):
            if headings.count(name) > 1:
                raise DataError(f"{self.name} has more than one column called {name!r}")
            if name in headings:
                return headings.index(name)
        return None

    def named(self, query: Query, option: str) -> int | None:
        """The column that an option names, if it was given."""
        if (given := query.option(option)) is None:
            return None
        if given in self.header:
            return self.header.index(given)
        if (position := self.find([given])) is None:
            raise DataError(f"{self.name} has no {given} column among {some(self.header)}")
        return position


def image_column(table: Table, query: Query) -> int:
    """The column that is named, or is headed as paths, or holds file names, or holds ids."""
    if (position := table.named(query, "image")) is not None:
        return position
    holding = [i for i in range(len(table.header)) if holds_file_names(table, i)]
    usual = [
        at for name in (*PATH_COLUMNS, *IMAGE_COLUMNS) if (at := table.find([name])) is not None
    ]
    if usual:
        return next((position for position in usual if position in holding), usual[0])
    if len(holding) > 1 and table.headed:
        raise DataError(
            f"{table.name} names images in the columns {some([table.header[i] for i in holding])}; "
            f"choose as in {query.words(f'image={table.header[holding[0]]}')}"
        )
    return holding[0] if holding else table.find(ID_COLUMNS) or 0


def holds_file_names(table: Table, column: int) -> bool:
    cells = table.cells(column, SAMPLED_ROWS)
    return 2 * sum(map(named_like_an_image, cells)) >= len(cells) > 0


def plain(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading).casefold()
