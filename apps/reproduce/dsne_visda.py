"""d-SNE on VisDA-2017 with ten labelled photographs a class, with the authors' settings."""

from functools import partial

from schedules import DSNE_ON_PHOTOS
from study import Row, Study, per_class
from tables import Results
from tasks import VISDA_TASK, visda

SETTINGS = DSNE_ON_PHOTOS | {"backbone": "resnet152.tv_in1k", "batch_size": 48}
DATA = partial(visda, shots=10)
ROWS = [
    Row("fine-tune", VISDA_TASK, "fine-tune", DATA, 1, SETTINGS, False, per_class),
    Row("dsne", VISDA_TASK, "dsne", DATA, 1, SETTINGS | {"updates": "target"}, True, per_class),
]


def tables(results: Results) -> dict[str, str]:
    published = {"fine-tune": None, "dsne": 80.7}
    return {"classes": results.by_class(VISDA_TASK, published, "Published overall")}


STUDY = Study("dsne_visda", __doc__, ROWS, tables)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
