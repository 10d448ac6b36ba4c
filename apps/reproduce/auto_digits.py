"""The default method on digits: its results, an ablation, and targets that invite harm."""

from dataclasses import replace
from functools import partial
from typing import Any

from auto_study import default_row, main_table, stress_rows, stress_table, warnings_table
from da_data import sample
from study import Row, Study
from tables import Results
from tasks import DIGIT_TASKS, Catalogue, Split, digits

SHOTS = "auto, 10 shots"
ABLATED_TASKS = ("M→S", "M→MM")
STRESSED_TASKS = ("U→M", "S→M")
EVERYTHING = {"steps": 600, "tpn_weight": 0.6, "dsne_weight": 0.1}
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
    "full weight on the 10 shots": {"shots_weight": 1},
}
CLEAR_IN_ONE_SEED = ("no consistency", "no class balance", "AdamW for Muon")


def development(find: Catalogue, seed: int, task: str, shots: int) -> Split:
    """Scored on the target's training split, so that defaults may be chosen by it."""
    split = digits(find, seed, task, shots)
    assert split.target is not None
    return replace(split, test=sample(split.target, 4000, seed=0))


def rows() -> list[Row]:
    found = []
    for task in DIGIT_TASKS:
        found.append(default_row("auto", task, partial(digits, task=task), headline=task == "U→M"))
        found.append(Row(SHOTS, task, "auto", partial(digits, task=task, shots=10), 3))
    for task in ABLATED_TASKS:
        for label, change in (ABLATIONS | SHOT_ABLATIONS).items():
            data = partial(development, task=task, shots=10 if label in SHOT_ABLATIONS else 0)
            seeds = 1 if label in CLEAR_IN_ONE_SEED else 3
            found.append(Row(label, task, "auto", data, seeds, EVERYTHING | change))
    for task in STRESSED_TASKS:
        found += stress_rows(task, partial(digits, task=task, sizes={"M": 2000}))
    return found


def tables(results: Results) -> dict[str, str]:
    return {
        "main": main_table(results, DIGIT_TASKS, [SHOTS]),
        "ablation": results.grid(ABLATIONS | SHOT_ABLATIONS, ABLATED_TASKS),
        "stress": stress_table(results, STRESSED_TASKS),
        "warnings": warnings_table(results),
    }


STUDY = Study("auto_digits", __doc__, rows(), tables)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
