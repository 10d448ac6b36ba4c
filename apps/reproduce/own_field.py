"""Starting from a model, several sources, drift and distillation: see docs/measurements.md.

python apps/reproduce/own_field.py --data DATA_FOLDER
"""

import sys
from pathlib import Path

from field_options import Options
from own_studies import STUDIES
from own_tables import tables
from provenance import commit
from tables import Record, update_docs

HERE = Path(__file__).parent
RECORD = Record(HERE / "results" / "own_field.jsonl")


def main() -> None:
    options, recorded = Options.parse(__doc__), RECORD.read()
    for study, (measure, tasks) in STUDIES.items():
        for task in tasks:
            if options.wants(key := f"{study}/{task}", recorded):
                found = {name: round(x, 2) for name, x in measure(options.shelves, task).items()}
                RECORD.append({"key": key, "commit": commit(), "measures": found})
                print(key, found, file=sys.stderr)
    made = tables({key: line["measures"] for key, line in RECORD.read().items()})
    print(*made.values(), sep="\n\n")
    update_docs(HERE.parents[1] / "docs", "own_field", made)


if __name__ == "__main__":
    main()
