"""d-SNE on Office-31 with three labelled target images a class."""

from functools import partial
from typing import Any

from schedules import DSNE_ON_PHOTOS
from study import Row, Study
from tables import Results, markdown
from tasks import BACKBONES, OFFICE_TASKS, photos

SEEDS = {"source-only": 3, "fine-tune": 3, "dsne": 3, "ccsa": 1, "fada": 1}

ROWS = [
    Row(
        f"{method}, {short}",
        task,
        method,
        partial(photos, task=task, shots=3, few_sources=True),
        seeds if short == "DINOv2-S" else 1,
        {"backbone": name},
        (method, short, task) == ("dsne", "DINOv2-S", "A→W"),
    )
    for short, name in BACKBONES.items()
    for task in OFFICE_TASKS
    for method, seeds in SEEDS.items()
    if short == "DINOv2-S" or seeds > 1
]


def paper_schedule(row: Row) -> dict[str, Any]:
    settings = {"backbone": "resnet101.tv_in1k", "batch_size": 32}
    settings |= DSNE_ON_PHOTOS
    return settings | ({"updates": "target"} if row.method == "dsne" else {})


def tables(results: Results) -> dict[str, str]:
    labels = list(dict.fromkeys(row.label for row in ROWS))
    gains = [
        [short, results.gain(f"dsne, {short}", f"fine-tune, {short}", *OFFICE_TASKS)]
        for short in BACKBONES
    ]
    return {
        "shots": results.grid(labels, OFFICE_TASKS, mean=True),
        "gain": markdown(["Backbone", "dsne − fine-tune, mean of the six tasks"], gains),
    }


STUDY = Study("dsne_office31", __doc__, ROWS, tables, paper_schedule)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
