"""d-SNE on VisDA-2017 with ten labelled photographs a class."""

from functools import partial
from typing import Any

from schedules import DSNE_ON_PHOTOS
from study import Row, Study, per_class
from tables import Results
from tasks import VISDA_TASK, visda

SETTINGS = {"backbone": "resnet152.tv_in1k", "depth": "all", "batch_size": 48, "steps": 10_000}
DATA = partial(visda, shots=10)
ROWS = [
    Row("fine-tune", VISDA_TASK, "fine-tune", DATA, 1, SETTINGS, False, per_class),
    Row("dsne", VISDA_TASK, "dsne", DATA, 1, SETTINGS, True, per_class),
]


def paper_schedule(row: Row) -> dict[str, Any]:
    return DSNE_ON_PHOTOS | ({"updates": "target"} if row.method == "dsne" else {})


def tables(results: Results) -> dict[str, str]:
    published = {"fine-tune": None, "dsne": 80.7}
    return {"classes": results.by_class(VISDA_TASK, published, "Published overall")}


STUDY = Study("dsne_visda", __doc__, ROWS, tables, paper_schedule)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
