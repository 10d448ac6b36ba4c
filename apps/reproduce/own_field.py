"""Starting from a model, several sources, drift and distillation: see docs/own-model.md.

python apps/reproduce/own_field.py --data DATA_FOLDER
"""

import argparse
import re
import sys
from functools import cache
from pathlib import Path

from field_data import Shelf
from own_studies import STUDIES
from own_tables import tables
from provenance import commit
from tables import Record, update_docs

HERE = Path(__file__).parent
RECORD = Record(HERE / "results" / "own_field.jsonl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="the folder that holds field/; without it, only write the tables")
    add("--only", default="", metavar="REGEX", help="the rows whose key in the record matches")
    add("--again", action="store_true", help="also the rows that the record holds")
    options = parser.parse_args()
    shelves = cache(lambda backbone: Shelf(options.data, backbone))
    for study, (measure, tasks) in STUDIES.items() if options.data else ():
        for task in tasks:
            key = f"{study}/{task}"
            if re.search(options.only, key) and (options.again or key not in RECORD.read()):
                found = {name: round(x, 2) for name, x in measure(shelves, task).items()}
                RECORD.append({"key": key, "commit": commit(), "measures": found})
                print(key, found, file=sys.stderr)
    made = tables({key: line["measures"] for key, line in RECORD.read().items()})
    print(*made.values(), sep="\n\n")
    update_docs(HERE.parents[1] / "docs", "own_field", made)


if __name__ == "__main__":
    main()
