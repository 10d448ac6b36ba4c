"""TPN on VisDA-2017, renders to photographs, with the paper's settings (its Table 1b)."""

from schedules import TPN_ON_PHOTOS
from study import Row, Study, per_class
from tables import Results
from tasks import VISDA_TASK, visda

SETTINGS = TPN_ON_PHOTOS | {"backbone": "resnet50.tv_in1k"}
PLAIN_DISTANCES = {"temperature": 1.0, "pretrain": 0.1}
PAPER = {"source-only": 55.3, "tpn": 80.4}
ROWS = [
    Row("source-only", VISDA_TASK, "source-only", visda, 1, SETTINGS, False, per_class),
    Row("tpn", VISDA_TASK, "tpn", visda, 1, SETTINGS | PLAIN_DISTANCES, True, per_class),
]


def tables(results: Results) -> dict[str, str]:
    return {"classes": results.by_class(VISDA_TASK, PAPER, "Paper's mean")}


STUDY = Study("tpn_visda", __doc__, ROWS, tables)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
