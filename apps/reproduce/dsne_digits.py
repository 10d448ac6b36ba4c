"""The digit results of the d-SNE slides, with the baselines on the same draws and budget."""

from dataclasses import replace
from functools import partial
from typing import Any

from study import Row, Study
from tables import Results, markdown
from tasks import DIGIT_TASKS, digits

SETTINGS = {"backbone": "conv6", "steps": 1000}
RIVAL_SETTINGS = SETTINGS | {"steps": 500}
ENSEMBLING_SETTINGS = SETTINGS | {"steps": 1200}
SWEEP_SETTINGS = {"backbone": "lenet", "steps": 600}
SWEEP_SHOTS = (1, 3, 5, 7)
SWEEP_TASKS = tuple(f"M→U, {shots}-shot" for shots in SWEEP_SHOTS)
# The rate and decay of `dsne` help its baseline too.
TUNED = {"lr": 3e-3, "weight_decay": 1.5}
# Each label's method, draws of shots, and settings.
SWEEP: dict[str, tuple[str, int, dict[str, Any]]] = {
    "source-only": ("source-only", 1, {}),
    "fine-tune": ("fine-tune", 1, {}),
    "fine-tune, normalised": ("fine-tune", 10, {"radius": 3.0}),
    "fine-tune, tuned": ("fine-tune", 3, TUNED | {"radius": 3.0}),
    "ccsa": ("ccsa", 1, {}),
    "dsne": ("dsne", 10, {}),
}
# Without its own loss, `dsne` is the strongest fine-tuning that we found for these rows.
UNAUGMENTED: dict[str, tuple[str, int, dict[str, Any]]] = {
    "cross-entropy alone": ("dsne", 3, {"augment": "none", "alpha": 0.0}),
    "with the d-SNE loss": ("dsne", 3, {"augment": "none"}),
}
# These rows run again for twice the steps, where the slides' figure is just out of reach.
LONGER = {"dsne": "dsne, longer", "fine-tune, tuned": "fine-tune, tuned and longer"}
LONGER_TASKS = ("M→MM", SWEEP_TASKS[-1])
RIVAL_TASKS = ("M→MM", "M→S")
SLIDES = {
    "ccsa": (78.3, 97.2, 95.7, 37.6, 94.6),
    "dsne, 7 shots": (84.6, 97.5, 97.5, 53.2, 95.7),
    "dsne": (87.8, 99.0, 98.5, 61.7, 96.5),
    "dsne-teacher": (94.1, None, None, 77.6, 97.6),
}
SLIDES_RIVALS = {
    "fada, 7 shots": (None, 47.0),
    "dirt-t": (98.9, 54.5),
    "sbada-gan": (99.4, 61.1),
    "self-ensembling": (None, 71.4),
}
RIVALS = ("source-only, 500 steps", "vada", *SLIDES_RIVALS)
ENSEMBLING = ("source-only, 1,200 steps", "self-ensembling")
# Label, method, shots, seeds.
MAIN = (
    ("source-only", "source-only", 0, 1),
    ("fine-tune", "fine-tune", 10, 3),
    ("ccsa", "ccsa", 10, 1),
    ("dsne, 7 shots", "dsne", 7, 1),
    ("dsne", "dsne", 10, 3),
    ("dsne-teacher", "dsne-teacher", 10, 3),
)


def rows() -> list[Row]:
    found = [
        Row(
            label,
            task,
            method,
            partial(digits, task=task, shots=shots),
            seeds,
            SETTINGS,
            headline=(label, task) == ("dsne", "M→U"),
        )
        for task in DIGIT_TASKS
        for label, method, shots, seeds in MAIN
    ]
    data = partial(digits, task="M→MM", shots=10)
    found.append(Row("fine-tune, tuned", "M→MM", "fine-tune", data, 3, SETTINGS | TUNED))
    for column, shots in zip(SWEEP_TASKS, SWEEP_SHOTS, strict=True):
        data = partial(digits, task="M→U", shots=shots, sizes={"M": 2000})
        found += [
            Row(label, column, method, data, draws, SWEEP_SETTINGS | settings)
            for label, (method, draws, settings) in (SWEEP | UNAUGMENTED).items()
        ]
    found += [
        replace(
            row,
            label=LONGER[row.label],
            settings={**row.settings, "steps": 2 * row.settings["steps"]},
        )
        for row in found
        if row.label in LONGER and row.task in LONGER_TASKS
    ]
    for task in RIVAL_TASKS:
        for label in RIVALS:
            data = partial(digits, task=task, shots=7 if "shots" in label else 0)
            found.append(Row(label, task, label.partition(",")[0], data, 1, RIVAL_SETTINGS))
    data = partial(digits, task="U→M")
    return found + [
        Row(label, "U→M", label.partition(",")[0], data, 3, ENSEMBLING_SETTINGS)
        for label in ENSEMBLING
    ]


def paper_schedule(row: Row) -> dict[str, Any]:
    settings = {
        "backbone": "lenet" if row.task in SWEEP_TASKS else "lenet++",
        "steps": 47_000,  # Of two updates each.
        "batch_size": 256,
        "optimizer": "sgd",
        "lr": 0.01,
        "schedule": "constant",
        "augment": "light" if row.method == "dsne-teacher" else "none",
        "weight_decay": 5e-4,
        "radius": None,
        "instance_norm": row.task == "M→S",
    }
    if row.method.startswith("dsne"):
        alpha = row.settings.get("alpha", 0.25)
        settings |= {"updates": "alternating", "margin": 1.0, "alpha": alpha, "normalize": False}
    if row.method == "dsne-teacher":
        settings |= {
            "consistency": "squared",
            "consistency_weight": 50,
            "decay": 0.999,
        }
    return settings


def tables(results: Results) -> dict[str, str]:
    gains = [
        [f"dsne − {label}", *(results.gain("dsne", label, task) for task in DIGIT_TASKS)]
        for label in ("fine-tune", "fine-tune, tuned")
    ]
    over = [
        [
            f"dsne − {label}",
            *(results.gain("dsne", label, task) for task in SWEEP_TASKS),
            results.gain("dsne", label, *SWEEP_TASKS),
        ]
        for label in ("fine-tune, normalised", "fine-tune, tuned")
    ]
    without, with_loss = UNAUGMENTED
    spans = [*([task] for task in SWEEP_TASKS), SWEEP_TASKS]
    plain = [[label, *(results.cell(label, *span) for span in spans)] for label in UNAUGMENTED]
    plain.append(["Difference", *(results.gain(with_loss, without, *span) for span in spans)])
    sweep = {"dsne": (92.9, 93.6, 95.1, 96.1)}
    return {
        "slides": results.grid(
            [*(label for label, *_ in MAIN), "fine-tune, tuned"], DIGIT_TASKS, SLIDES
        ),
        "gain": markdown(["", *DIGIT_TASKS], gains),
        "shots": results.grid(SWEEP, SWEEP_TASKS, sweep),
        "shots-gain": markdown(["", *SWEEP_TASKS, "Mean"], over),
        "longer": results.grid(LONGER.values(), LONGER_TASKS, {LONGER["dsne"]: (87.8, 96.1)}),
        "unaugmented": markdown(["", *SWEEP_TASKS, "Mean"], plain),
        "rivals": results.grid(RIVALS, RIVAL_TASKS, SLIDES_RIVALS),
        "ensembling": results.grid(ENSEMBLING, ["U→M"], {"self-ensembling": [99.5]}),
    }


STUDY = Study("dsne_digits", __doc__, rows(), tables, paper_schedule)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
