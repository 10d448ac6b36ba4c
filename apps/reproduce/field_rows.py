"""What the field suite measures: a row for each line of its record."""

import hashlib
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor

import field_cases
import field_ours as ours
import field_rivals as rivals
from da_backbones import DEFAULT_BACKBONE
from da_train import solvers
from da_train.solvers import Probe
from field_cases import NATURAL, OTHER_SHARES, UNEVEN, Case
from field_data import FIELD, OFFICE, PACS, Pair
from provenance import meaning

BASELINE, DEFAULT, FLOOR = "baseline", "default", "whitening and self-training"
SHARES_GIVEN, ALL_LABELS, PLAIN = "default, shares given", "all target labels", "regression"
CHOSEN, MISTAKEN, DRAWN = "chosen", "chosen, 10% of the answers wrong", "random"
SUITES = {"Field suite": FIELD, "Office-31": OFFICE, "PACS subset": PACS}
MANY_CLASSES, STRANGERS = "Tasks of seven or more classes", "strangers"
_PAIRS = SUITES | {MANY_CLASSES: [p for p in FIELD if p.task not in ("blood_cells", "solar_cells")]}
KINDS = (NATURAL, *UNEVEN)
LABELS = (5, 10, 20, 30, 50)
BACKBONES = {
    "SigLIP 2": DEFAULT_BACKBONE,
    "SigLIP 2 in int8": "siglip2-int8",
    "DINOv2-S": "vit_small_patch14_dinov2.lvd142m",
    "ConvNeXt-T": "convnext_tiny.in12k_ft_in1k",
    "ResNet-50": "resnet50.a1_in1k",
    "ResNet-18": "resnet18.a1_in1k",
    "MobileNetV3": "mobilenetv3_large_100.ra_in1k",
}


def _each(rival: Callable[..., Tensor], name: str, *values: Any) -> list[partial[Tensor]]:
    return [partial(rival, **{name: value}) for value in values]


def _skada(adapter: str, name: str, *values: float) -> list[partial[Tensor]]:
    return _each(partial(rivals.from_skada, adapter=adapter), name, *values)


# A rival is shown at the best of its settings.
RIVALS = {
    PLAIN: [partial(rivals.plain)],
    "class names alone": [partial(rivals.names_alone)],
    "centring": [partial(rivals.centred)],
    "EM for class shares": _each(rivals.shift_of_shares, "aligned", False, True),
    "label propagation": _each(rivals.label_propagation, "alpha", 0.2, 0.8),
    "unbalanced transport": _each(rivals.unbalanced_transport, "marginal_penalty", 0.1, 1, 10),
    "TransCLIP": _each(partial(rivals.gaussian_transduction, anchor=0), "prior", 2, 4, 8),
    "StatA": _each(partial(rivals.gaussian_transduction, anchor=1), "prior", 2, 4, 8),
    "skada: CORAL": _skada("CORALAdapter", "reg", 0.8, 0.9),
    "skada: subspace alignment": _skada("SubspaceAlignmentAdapter", "n_components", 50, 100),
    "skada: optimal transport": [partial(rivals.from_skada, adapter="OTMappingAdapter")],
    FLOOR: [partial(rivals.floor)],
    ALL_LABELS: [partial(rivals.all_labels)],
}
ABLATIONS: dict[str, dict[str, float]] = {
    "no whitening": {"shrinkage": 1},
    "the source is no prior": {"source_images": 0.01},
    "the source's class means stay": {"source_images": 10_000},
    "no penalty on the classes' shifts": {"shift_penalty": 0},
    "no neighbours": {"pull": 0},
    "hard labels": {"sharpness": 50},
    "unrelated images stay": {"stray_beyond": 1_000_000},
    "one round": {"rounds": 1},
    "the source's shares, always": {"doubt_below": 0},
    "the counted shares, always": {"doubt_below": 100},
    "a sudden switch between them": {"steepness": 200},
}
NO_NAMES = "no class names"
_RANGES: dict[str, Sequence[float]] = {
    "shrinkage": (0.002, 0.005, 0.012),
    "source_images": (5, 10, 20),
    "shift_penalty": (1, 4, 12),
    "sharpness": (1.5, 2, 3),
    "neighbours": (3, 4, 7),
    "pull": (0.3, 0.5, 0.7),
    "rounds": (3, 5, 8),
    "stray_beyond": (3, 4, 6),
    "doubt_below": (0.35, 0.5, 0.65),
    "steepness": (5, 10, 20),
}
_NOT_MEASURED = ("__init__", "trial", "witnesses")
_DRAW = random.Random(0).choice
TRIED = {
    f"constants {number}": {name: _DRAW(values) for name, values in _RANGES.items()}
    for number in range(12)
}


@dataclass(frozen=True)
class Row:
    label: str
    measure: Callable[[Case, Row], ours.Measures]
    options: dict[str, Any]
    """What its label does not say."""
    backbone: str = DEFAULT_BACKBONE
    kind: str = NATURAL
    suite: str = "Field suite"
    code: ModuleType = ours

    @property
    def key(self) -> str:
        setting = self.options if self.code is rivals else ""
        return f"{self.suite} | {self.backbone} | {self.kind} | {self.label} {setting}".strip()

    @property
    def pairs(self) -> list[Pair]:
        return _PAIRS[self.suite]

    @property
    def made_by(self) -> dict[str, Any]:
        return {"options": self.options, "code": _hash(self.code)}


@cache
def _hash(code: ModuleType) -> str:
    files = [Path(inspect.getfile(module)) for module in (field_cases, code)]
    if code is ours:
        folder = Path(inspect.getfile(solvers)).parent
        files += sorted(file for file in folder.glob("*.py") if file.stem not in _NOT_MEASURED)
    words = [meaning(file.read_text(encoding="utf-8")) for file in files]
    return hashlib.sha256(repr(words).encode()).hexdigest()[:10]


def _rival(label: str, predict: partial[Tensor]) -> Row:
    return Row(
        label, lambda case, _: ours.scored(predict(case), case), predict.keywords, code=rivals
    )


def _ours(label: str, measure: Callable[..., ours.Measures] = ours.solved, **constants: Any) -> Row:
    return Row(
        label,
        lambda case, row: measure(case, ours.solver_for(row.backbone, **constants)),
        constants,
    )


def rows() -> Iterator[Row]:
    """The most important first."""
    baseline = Row(BASELINE, lambda case, _: ours.solved(case, Probe()), asdict(Probe().config))
    default, floor = _ours(DEFAULT), _rival(FLOOR, *RIVALS[FLOOR])
    for row in (baseline, default, floor):
        yield from (replace(row, kind=kind) for kind in KINDS)
        yield from (replace(row, suite=suite) for suite in list(SUITES)[1:])
        yield from (replace(row, backbone=name) for name in list(BACKBONES.values())[1:])
    given = _ours(SHARES_GIVEN, partial(ours.solved, shares=True))
    yield from (replace(given, kind=kind) for kind in OTHER_SHARES)
    yield _ours(CHOSEN, partial(ours.with_chosen_labels, most=max(LABELS)))
    yield _ours(MISTAKEN, partial(ours.with_chosen_labels, most=50, wrong=0.1))
    yield _ours(DRAWN, partial(ours.with_random_labels, counts=(*LABELS, 100)))
    yield _ours(STRANGERS, ours.unfamiliarity)
    yield replace(_ours(ours.MISSING, ours.missing_classes), suite=MANY_CLASSES)
    for label, settings in RIVALS.items():
        yield from (_rival(label, predict) for predict in settings if label != FLOOR)
    changed = [
        _ours(label, ours.solved, **constants) for label, constants in (ABLATIONS | TRIED).items()
    ]
    for row in [_ours(NO_NAMES, partial(ours.solved, names=False)), *changed]:
        yield from (replace(row, kind=kind) for kind in KINDS)
