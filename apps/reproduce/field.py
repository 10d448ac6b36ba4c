"""The field suite: the default beside its rivals, on cached features. See docs/field.md."""

import sys
import time
from pathlib import Path
from statistics import mean

import torch

from field_cases import cases
from field_data import Shelf
from field_options import Options
from field_rows import Row, rows
from field_tables import Figures, tables
from provenance import commit
from tables import Line, Record, update_pages

HERE = Path(__file__).parent
PAGES = [HERE.parents[1] / "README.md", HERE.parents[1] / "docs" / "field.md"]
RECORD = Record(HERE / "results" / "field.jsonl")


@torch.no_grad()
def measured(row: Row, shelf: Shelf) -> dict[str, list[float]]:
    """Each measure in percent, for each pair: the mean over its folds."""
    by_pair = [[row.measure(case, row) for case in cases(shelf, p, row.kind)] for p in row.pairs]
    return {
        name: [round(100 * mean(fold[name] for fold in folds), 2) for folds in by_pair]
        for name in by_pair[0][0]
    }


def main() -> None:
    options, current = Options.parse(__doc__), Figures.of(RECORD).current
    for row in rows():
        if options.wants(row.key, current):
            started = time.perf_counter()
            line: Line = {"key": row.key, **row.made_by, "commit": commit()}
            line["measures"] = measured(row, options.shelves(row.backbone))
            RECORD.append(line)
            print(f"{row.key}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
    RECORD.keep({row.key for row in rows()})
    made = tables(Figures.of(RECORD))
    print(*made.values(), sep="\n\n")
    update_pages(PAGES, "field", made)


if __name__ == "__main__":
    main()
