"""Table 1(a) of the TPN paper, and every unsupervised method on the same footing."""

from dataclasses import replace
from functools import partial
from typing import Any, get_args

from da_adapt import Run
from da_adapt.ship.predictions import evaluate
from da_backbones import SMALL_NETWORKS, PrototypeHead, PrototypeSet
from study import Row, Study
from tables import Results, markdown
from tasks import Catalogue, Split, digits

TASKS = ("M→U", "U→M", "S→M")
SETTINGS: dict[str, Any] = {"backbone": "lenet"}
FROM_SVHN = {"steps": 1200, "channels": 1, "instance_norm": True}
# Without augmentation a network soon knows its sample by heart, unless it keeps forgetting.
TUNED = {"augment": "none", "steps": 1200, "channels": 1, "instance_norm": True}
TUNED |= {"lr": 3e-3, "weight_decay": 1.0, "radius": 2.8}
LONGER = {"steps": 6000, "lr": 3e-3, "weight_decay": 0.3, "radius": 2.8}
CONV9 = {"backbone": "conv9", "image_size": 16, "channels": 1, "instance_norm": True}
CONV9 |= {"augment": "shape", "steps": 700, "batch_size": 40, "radius": 1.4}
CONV9 |= {"optimizer": "muon", "lr": 3e-3, "weight_decay": 0.05}
PAPER_SETTINGS = {"augment": "none", "channels": 1, "radius": None, "batch_size": 128}
PAPER_SETTINGS |= {"optimizer": "adam", "lr": 2e-4, "weight_decay": 5e-4}
PAPER = {
    "source-only": (75.2, 57.1, 60.1),
    "dann": (77.1, 73.0, 73.9),
    "dc": (79.1, 66.5, 68.1),
    "dan": (80.3, 77.8, 73.5),
    "rtn": (82.0, 81.2, 75.3),
    "adda": (89.4, 90.1, 76.0),
    "jan": (84.4, 83.4, 78.4),
    "mcd": (90.0, 88.5, 83.3),
    "tpn-gen": (91.3, 93.5, 90.2),
    "tpn-task": (88.1, 88.0, 88.8),
    "tpn": (92.1, 94.1, 93.0),
    "train on target": (92.3, 96.8, 96.8),
    "tpn, no augmentation": (92.1, 94.1, 93.0),
    "dann, no augmentation": (77.1, 73.0, 73.9),
    "tpn-gen, no augmentation": (91.3, 93.5, 90.2),
    "tpn-task, no augmentation": (88.1, 88.0, 88.8),
    "source-only, no augmentation": (75.2, 57.1, 60.1),
    "tpn, longer": (None, None, 93.0),
    "tpn, 9 convolutions": (98.6, None, None),
}
# Those that TPN's table lacks, as the d-SNE slides quote them.
SLIDES = {
    "self-ensembling": (98.2, 99.5, 92.0),
    "dirt-t": (None, None, 99.4),
    "g2a": (95.3, 90.8, 92.4),
    "sbada-gan": (95.0, 97.6, 76.1),
}
RIVALS = ("dann", "dc", "dan", "rtn", "jan", "adda", "mcd", "self-ensembling", "vada", "dirt-t")
RIVALS_SINCE = ("coral", "cdan", "mcc")
GENERATIVE = ("g2a", "sbada-gan")
UNSTEADY_FROM_SVHN = ("vada", "dirt-t")
NORMALISED = "source-only, normalised as tpn"
TABLE_1A = (
    "source-only",
    NORMALISED,
    "tpn-gen",
    "tpn-task",
    "tpn",
    "source-only, longer",
    "tpn, longer",
    "train on target",
    "source-only, 9 convolutions",
    "tpn, 9 convolutions",
)
ABLATION = [f"{name}, no augmentation" for name in ("source-only", "tpn-gen", "tpn-task", "tpn")]


def paper_split(find: Catalogue, seed: int, task: str) -> Split:
    return digits(find, seed, task, sizes=None if task == "S→M" else {"M": 2000, "U": 1800})


def target_as_source(find: Catalogue, seed: int, task: str) -> Split:
    split = paper_split(find, seed, task)
    assert split.target is not None
    return replace(split, source=split.target)


def each_prototype_set(run: Run, split: Split) -> dict[str, Any]:
    head = run.model.head
    assert isinstance(head, PrototypeHead)
    found = {}
    for head.use in get_args(PrototypeSet):
        found[f"{head.use}_prototypes"] = evaluate(run.model, split.test)["accuracy"]
    return found


def rows_of(task: str) -> list[Row]:
    data, seeds = partial(paper_split, task=task), 1 if task == "S→M" else 3
    settings = SETTINGS | (FROM_SVHN if task == "S→M" else {})
    plain = settings | {"augment": "none"}
    rows = [
        Row("tpn", task, "tpn", data, 3, settings, task != "S→M", each_prototype_set),
        Row("source-only", task, "source-only", data, 3, settings),
        Row("tpn, no augmentation", task, "tpn", data, 3, plain),
        Row("source-only, no augmentation", task, "source-only", data, 3, plain),
        Row(
            "train on target",
            task,
            "source-only",
            partial(target_as_source, task=task),
            1,
            settings,
        ),
    ]
    rows += [Row(name, task, name, data, 1, settings) for name in ("tpn-gen", "tpn-task")]
    unaugmented = ("tpn-gen", "tpn-task", *(["dann"] if task == "S→M" else []))
    rows += [Row(f"{name}, no augmentation", task, name, data, 3, plain) for name in unaugmented]
    rows.append(Row(NORMALISED, task, "source-only", data, seeds, settings | {"radius": 1.4}))
    rivals = (*RIVALS, *RIVALS_SINCE, *GENERATIVE)
    repeated = UNSTEADY_FROM_SVHN if task == "S→M" else ("dann",)
    rows += [Row(x, task, x, data, 3 if x in repeated else 1, settings) for x in rivals]
    tuned = SETTINGS | TUNED | ({"steps": 2400} if task == "S→M" else {})
    early = tuned | {"temperature": 0.8, "pretrain": 0.1}
    rows.append(Row("source-only, tuned", task, "source-only", data, 1, tuned))
    rows.append(Row("tpn, tuned", task, "tpn", data, 3, early))
    if task == "S→M":
        late = {"temperature": 0.8, "pretrain": 0.3}
        rows.append(Row("source-only, longer", task, "source-only", data, 1, settings | LONGER))
        rows.append(Row("tpn, longer", task, "tpn", data, 3, settings | LONGER | late))
    if task == "M→U":
        brief = SETTINGS | PAPER_SETTINGS | {"steps": 1600}
        own = {"temperature": 1.0, "pretrain": 0.1}
        rows.append(Row("source-only, the paper's settings", task, "source-only", data, 1, brief))
        rows.append(Row("tpn, the paper's settings", task, "tpn", data, 3, brief | own))
        rows.append(Row("source-only, 9 convolutions", task, "source-only", data, 1, CONV9))
        rows.append(Row("tpn, 9 convolutions", task, "tpn", data, 3, CONV9 | {"pretrain": 0.6}))
    return rows


def paper_schedule(row: Row) -> dict[str, Any]:
    own = {"temperature": 1.0} if row.method.startswith("tpn") else {}
    own |= {"image_size": SMALL_NETWORKS[row.settings["backbone"]].image_size}
    return own | PAPER_SETTINGS | {"steps": 70_000, "schedule": "constant", "instance_norm": False}


def tables(results: Results) -> dict[str, str]:
    sets = [
        [name, *(results.cell("tpn", task, metric=f"{name}_prototypes") for task in TASKS)]
        for name in get_args(PrototypeSet)
    ]
    compared = ("source-only", *RIVALS, *RIVALS_SINCE, *GENERATIVE, NORMALISED, "tpn")
    from_svhn = {label: figures[2:] for label, figures in PAPER.items()}
    with_means = {label: [*PAPER[label], None] for label in ABLATION}
    kinds = ("tuned", "the paper's settings")
    tuned = [f"{method}, {kind}" for kind in kinds for method in ("source-only", "tpn")]
    return {
        "paper": results.grid(TABLE_1A, TASKS, PAPER),
        "ablation": results.grid(ABLATION, TASKS, with_means, mean=True),
        "tuned": results.grid(tuned, TASKS, {"tpn, tuned": PAPER["tpn"]}),
        "dann": results.grid([ABLATION[0], "dann, no augmentation"], TASKS[2:], from_svhn),
        "prototypes": markdown(["Prototypes", *TASKS], sets),
        "compared": results.grid(compared, TASKS, {**PAPER, **SLIDES}),
    }


STUDY = Study("tpn_digits", __doc__, [r for t in TASKS for r in rows_of(t)], tables, paper_schedule)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
