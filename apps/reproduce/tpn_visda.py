"""TPN on VisDA-2017, renders to photographs (the paper's Table 1b)."""

from typing import Any

from schedules import TPN_ON_PHOTOS
from study import Row, Study, per_class
from tables import Results
from tasks import VISDA_TASK, visda

SETTINGS = {"backbone": "resnet50.tv_in1k", "depth": "all", "batch_size": 60, "steps": 10_000}
PLAIN_DISTANCES = {"temperature": 1.0, "threshold": 0.6, "separate_passes": False}
PAPER = {"source-only": 55.3, "tpn": 80.4}
ROWS = [Row(name, VISDA_TASK, name, visda, 1, SETTINGS, name == "tpn", per_class) for name in PAPER]


def paper_schedule(row: Row) -> dict[str, Any]:
    return TPN_ON_PHOTOS | (PLAIN_DISTANCES if row.method == "tpn" else {})


def tables(results: Results) -> dict[str, str]:
    return {"classes": results.by_class(VISDA_TASK, PAPER, "Paper's mean")}


STUDY = Study("tpn_visda", __doc__, ROWS, tables, paper_schedule)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
