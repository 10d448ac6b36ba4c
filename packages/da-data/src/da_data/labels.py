"""The labels in a table: one column of names or numbers, or a column for each class."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from da_data.columns import (
    BOOKKEEPING,
    ID_COLUMNS,
    LABEL_COLUMNS,
    SAMPLED_ROWS,
    SEVERAL,
    Table,
    holds_file_names,
    plain,
)
from da_data.errors import DataError
from da_data.names import some
from da_data.query import UNLABELLED, Query

_FLOAT = re.compile(r"-?(?:\d+[.,]\d+(?:e\+\d\d?)?|\de\+\d\d?)", re.IGNORECASE)
_MISSING = frozenset({"NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "<NA>"})
_GROUPED = re.compile(r"-?\d{1,3}(?:[\s,.']\d{3})*")
_WORDS = {"": False, "false": False, "no": False, "true": True, "yes": True, "x": True}
_NO_LABELS = frozenset({*BOOKKEEPING, *ID_COLUMNS})
_TOO_MANY_TO_BE_DISTINCT = 20


class NoLabels(DataError):
    """The table has no column that could hold labels."""


class Labels(NamedTuple):
    names: Sequence[str]
    """One for each row asked for; empty where an image has no label."""
    numbers: Mapping[str, str]


def read_labels(
    table: Table, rows: Sequence[int], image: int, split: int | None, query: Query
) -> Labels:
    """`image` and `split` are the columns that have those purposes."""
    column = table.named(query, "label")
    if column is None:
        rest = [i for i in range(len(table.header)) if i not in (image, split)]
        declared = [table.header[i] for i in rest if i in table.declared]
        column = table.find([*LABEL_COLUMNS, *(name for name in declared if name != "domain")])
        if one_hot := _one_hot(table, rows, rest, column, query):
            return Labels(one_hot, {})
        if column is None:
            column = _only_candidate(table, rows, rest, image, query)
    query.note(f"labels from column {table.header[column]!r} of {table.name}")

    cells = table.cells(column, None)
    names = [cells[row] for row in rows]
    for name in set(names):
        if SEVERAL in name or name.startswith('{"choices"'):
            raise DataError(
                f"{table.place(rows[names.index(name)])} holds {name.replace(SEVERAL, ', ')}; "
                "an image takes one label"
            )
    if "" in names and not table.blank_is_unlabelled:
        raise DataError(
            f"{table.place(rows[names.index('')])}: no label. Write -1 for an image that has none"
        )
    if column in table.declared:
        return Labels(names, table.declared[column])
    meant = _meanings(set(names), set(cells))
    return Labels([meant[name] for name in names], {})


def _only_candidate(
    table: Table, rows: Sequence[int], rest: list[int], image: int, query: Query
) -> int:
    """With no usual heading, the label is the one column left. In a list it follows the path."""
    candidates = []
    for column in rest:
        if plain(table.header[column]) in _NO_LABELS or holds_file_names(table, column):
            continue
        cells = table.cells(column, None)
        values = {cells[row] for row in rows} - {""}
        if values and not (table.headed and len(values) == len(rows) > _TOO_MANY_TO_BE_DISTINCT):
            candidates.append(column)
    if not table.headed and candidates:
        after = (x for x in rest if image < x <= candidates[-1] and not holds_file_names(table, x))
        return next(after, candidates[-1])
    if len(candidates) == 1:
        return candidates[0]
    example = query.words(f"label={table.header[candidates[0]] if candidates else 'COLUMN'}")
    raise (DataError if candidates else NoLabels)(
        f"{table.name} has no label column among {some(table.header)}. Name it as in {example}, "
        f"or take the names of the images' folders with {query.words('label=folders')}"
    )


def _one_hot(
    table: Table, rows: Sequence[int], rest: list[int], label: int | None, query: Query
) -> list[str]:
    """The heading of each row's 1, if there are several columns of 0 and 1.

    The column that is headed like a `label` may be one of them, for a class called `target`.
    """
    top = () if label is None else table.cells(label, SAMPLED_ROWS)
    if len(rest) < (2 if label is None else 3) or None in map(_mark, top):
        return []
    marked, others = {}, {}
    for column in rest:
        cells = table.cells(column, None)
        marks = {value: _mark(value) for value in {cells[row] for row in rows}}
        if table.header[column] and None not in marks.values():
            marked[column] = [at for at, row in enumerate(rows) if marks[cells[row]]]
        elif plain(table.header[column]) not in _NO_LABELS:
            others[column] = [row for row in rows if marks[cells[row]] is None]
    for column, odd in others.items():
        if label is None and table.headed and any(marked.values()) and 4 * len(odd) <= len(rows):
            raise DataError(
                f"{table.place(odd[0])}: {table.cells(column, None)[odd[0]]!r} in column "
                f"{table.header[column]!r} is neither 0 nor 1. Correct it, or name the column of "
                f"labels as in {query.words('label=COLUMN')}"
            )
    if len(marked) < 2 or not any(marked.values()):
        return []
    # Beside a column that may be the label, they could be mere flags.
    one_a_row = sorted(at for ats in marked.values() for at in ats) == list(range(len(rows)))
    if (others or label is not None) and not one_a_row:
        return []
    if label is not None and (label not in marked or len(marked) < 3):
        return []
    names = [""] * len(rows)
    for number, (column, positions) in enumerate(marked.items()):
        name = table.header[column] if table.headed else str(number)
        for at in positions:
            if names[at]:
                raise DataError(
                    f"{table.place(rows[at])} marks both {names[at]!r} and {name!r}; an image "
                    f"takes one label. Correct the row, or learn one column as in "
                    f"{query.words(f'label={table.header[column]}')}"
                )
            names[at] = name
    query.note(f"labels from the {len(marked):,} columns of 0 and 1 in {table.name}")
    return ["" if UNLABELLED.fullmatch(name) else name for name in names]


def _meanings(labels: set[str], whole_column: set[str]) -> dict[str, str]:
    """Each label without a spreadsheet's formatting, or empty if it stands for no label."""
    missing = {x for x in whole_column if not x or x in _MISSING or UNLABELLED.fullmatch(x)}
    if not any(len(x) == 2 and x.isupper() for x in whole_column - {"NA"}):  # As EU is.
        missing.add("NA")
    meant = _whole_numbers(labels - missing)
    others = set(_whole_numbers(whole_column - missing).values()) - {"-1"}
    # −1 is a class among other negative numbers, or as the opposite of 1.
    if others - {"1", "+1"} and not any(re.fullmatch(r"-\d+", x) for x in others):
        meant = {label: name for label, name in meant.items() if name != "-1"}
    return {label: meant.get(label, "") for label in labels}


def _whole_numbers(labels: set[str]) -> dict[str, str]:
    """Undo a spreadsheet's 1.0, 1.00E+00, 1,200 or (1), where no label is a fraction."""
    meant = {label: re.sub(r"^−(?=\d)", "-", label) for label in labels}
    if any(map(str.isdecimal, labels)):
        meant = {label: "-1" if x in ("(1)", "1-") else x for label, x in meant.items()}
        if all(map(_GROUPED.fullmatch, meant.values())):
            return {label: re.sub(r"[^-\d]", "", x) for label, x in meant.items()}
    values = {x: float(n.replace(",", ".")) for x, n in meant.items() if _FLOAT.fullmatch(n)}
    if all(value.is_integer() for value in values.values()):
        meant |= {label: str(int(value)) for label, value in values.items()}
    return meant


def _mark(cell: str) -> bool | None:
    """Whether a cell says yes or no, if it says either."""
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return _WORDS.get(cell.lower())
    return bool(number) if number in (0, 1) else None
