"""The default method on digits: its results, an ablation, and targets that invite harm."""

from functools import partial
from typing import Any

from auto_study import default_row, main_table, stress_rows, stress_table, warnings_table
from study import Row, Study
from tables import Results
from tasks import DIGIT_TASKS, digits

SHOTS = "auto, 10 shots"
ABLATED_TASKS = ("M→S", "U→M")
ABLATIONS: dict[str, dict[str, Any]] = {
    "everything": {},
    "no consistency": {"consistency_weight": 0},
    "no TPN": {"tpn_weight": 0},
    "no class balance": {"balance": 0},
    "no averaged teacher": {"decay": 0},
    "no colour augmentation": {"augment": "shape"},
    "AdamW for Muon": {"optimizer": "adamw"},
}
SHOT_ABLATIONS: dict[str, dict[str, Any]] = {
    "everything, 10 shots": {},
    "no d-SNE, 10 shots": {"dsne_weight": 0},
}


def rows() -> list[Row]:
    found = []
    for task in DIGIT_TASKS:
        found.append(default_row("auto", task, partial(digits, task=task), headline=task == "U→M"))
        found.append(Row(SHOTS, task, "auto", partial(digits, task=task, shots=10), 3))
    for task in ABLATED_TASKS:
        for label, change in (ABLATIONS | SHOT_ABLATIONS).items():
            data = partial(digits, task=task, shots=10 if label in SHOT_ABLATIONS else 0)
            found.append(Row(label, task, "auto", data, 1, {"steps": 600} | change))
    return found + stress_rows("U→M", partial(digits, task="U→M", sizes={"M": 4000}))


def tables(results: Results) -> dict[str, str]:
    return {
        "main": main_table(results, DIGIT_TASKS, [SHOTS]),
        "ablation": results.grid(ABLATIONS | SHOT_ABLATIONS, ABLATED_TASKS),
        "stress": stress_table(results, ["U→M"]),
        "warnings": warnings_table(results),
    }


STUDY = Study("auto_digits", __doc__, rows(), tables)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
