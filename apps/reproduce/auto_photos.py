"""The default method on photographs: its results, an ablation, and targets that invite harm."""

from functools import partial
from typing import Any

from auto_study import (
    default_row,
    main_table,
    rival_stress_rows,
    stress_rows,
    stress_table,
    warnings_table,
)
from study import Row, Study
from tables import Results
from tasks import OFFICE_TASKS, photos

PACS_TASKS = ("photo→sketch", "sketch→photo")
DEVELOPMENT_TASKS = ("A→W", "W→A", *PACS_TASKS)
STRESSED_TASKS = ("A→W", *PACS_TASKS)
STRESSED_RIVALS = ("dann", "tpn", "mcd")
WITH_SHOTS = {"auto, 10 shots": "auto", "dsne-teacher, 10 shots": "dsne-teacher"}
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "no clusters": {"clusters": 0},
    "no consistency": {"consistency_weight": 0},
    "no feature dropout": {"feature_dropout": 0},
    "with TPN": {"tpn_weight": 0.6},
}
SHOT_ABLATIONS: dict[str, dict[str, Any]] = {
    "default, 3 shots": {},
    "with d-SNE, 3 shots": {"dsne_weight": 0.1},
}


def rows() -> list[Row]:
    found = []
    for task in (*OFFICE_TASKS, *PACS_TASKS):
        found.append(default_row("auto", task, partial(photos, task=task), headline=task == "A→W"))
        data = partial(photos, task=task, shots=10)
        found += [Row(label, task, method, data, 3) for label, method in WITH_SHOTS.items()]
    for task in DEVELOPMENT_TASKS:
        for label, change in (ABLATIONS | SHOT_ABLATIONS).items():
            data = partial(photos, task=task, shots=3 if label in SHOT_ABLATIONS else 0)
            found.append(Row(label, task, "auto", data, 3, change))
    for task in STRESSED_TASKS:
        data = partial(photos, task=task)
        found += stress_rows(task, data) + rival_stress_rows(task, data, STRESSED_RIVALS)
    return found


def tables(results: Results) -> dict[str, str]:
    return {
        "office": main_table(results, OFFICE_TASKS, list(WITH_SHOTS)),
        "pacs": main_table(results, PACS_TASKS, list(WITH_SHOTS)),
        "ablation": results.grid(ABLATIONS | SHOT_ABLATIONS, DEVELOPMENT_TASKS),
        "stress": stress_table(results, STRESSED_TASKS),
        "warnings": warnings_table(results),
    }


STUDY = Study("auto_photos", __doc__, rows(), tables)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
