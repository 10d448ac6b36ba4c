"""TPN on Office-31 without target labels, and the other unsupervised methods on its features."""

from functools import partial

from study import Row, Study
from tables import Results
from tasks import BACKBONES, OFFICE_TASKS, photos

RIVALS = (
    *("dann", "dc", "dan", "rtn", "jan", "adda", "mcd"),
    *("self-ensembling", "vada", "dirt-t", "coral", "cdan", "mcc"),
)
# Transfer-Learning-Library's means: ResNet-50, fully fine-tuned, at its best epoch on the test set.
PUBLISHED = {"source-only": 79.5, "dann": 86.1, "dan": 83.7, "jan": 87.0, "adda": 87.3}
PUBLISHED |= {"mcd": 85.4, "cdan": 87.7, "mcc": 89.6}
WHOLE = {"backbone": "resnet18.tv_in1k", "depth": "all", "steps": 120, "image_size": 112}
WHOLE_TASKS = ("A→W", "photo→sketch", "sketch→photo")
METHODS = ("source-only", "tpn")


def rows() -> list[Row]:
    found = []
    for task in OFFICE_TASKS:
        data = partial(photos, task=task)
        for short, name in BACKBONES.items():
            for method in METHODS:
                best = (method, short, task) == ("tpn", "DINOv2-S", "A→W")
                found.append(
                    Row(f"{method}, {short}", task, method, data, 3, {"backbone": name}, best)
                )
        frozen = {"backbone": BACKBONES["DINOv2-S"]}
        found += [Row(f"{method}, DINOv2-S", task, method, data, 1, frozen) for method in RIVALS]
    for task in WHOLE_TASKS:
        data = partial(photos, task=task)
        found += [Row(f"{m}, whole ResNet-18", task, m, data, 3, WHOLE) for m in METHODS]
    return found


def tables(results: Results) -> dict[str, str]:
    frozen = [f"{method}, {short}" for short in BACKBONES for method in METHODS]
    compared = [f"{method}, DINOv2-S" for method in ("source-only", *RIVALS, "tpn")]
    published = {f"{m}, DINOv2-S": [*[None] * len(OFFICE_TASKS), x] for m, x in PUBLISHED.items()}
    return {
        "frozen": results.grid(frozen, OFFICE_TASKS, mean=True),
        "whole": results.grid(
            [f"{method}, whole ResNet-18" for method in METHODS], WHOLE_TASKS, mean=True
        ),
        "compared": results.grid(compared, OFFICE_TASKS, published, mean=True),
    }


STUDY = Study("tpn_office31", __doc__, rows(), tables)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
