"""The tables of docs/field.md, from the field suite's record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import field_rows as of
from da_backbones import DEFAULT_BACKBONE
from field_cases import NATURAL, STRANGERS, UNEVEN
from field_data import FIELD, FIELD_TASKS
from field_ours import MISSING
from field_rows import BASELINE, DEFAULT, FLOOR, KINDS, Row
from tables import STALE, Line, Record, Results, markdown

ByPair = NDArray[np.float64]
_NOTABLE_LOSS = 3
_SHIFTS = {
    "blood_cells": "Blood cells, another laboratory",
    "solar_cells": "Solar cells, another type",
    "sign_digits": "Hand signs, another camera",
    "aerial_scale": "Aerial views, another scale",
    "fruit": "Fruit, studio and shop",
}


@dataclass(frozen=True)
class Figure:
    """Lines of the record that are shown as one."""

    lines: Sequence[Line]
    mark: str

    def __call__(self, measure: str = "accuracy") -> ByPair:
        """For each pair, the mean over the lines."""
        found = [line["measures"].get(measure, [np.nan]) for line in self.lines] or [[np.nan]]
        return np.asarray(np.mean(found, 0))

    def gap(self, at: str = "") -> ByPair:
        return abs(self(f"confidence{at}") - self(f"accuracy{at}"))

    def cell(self, values: ByPair | None = None) -> str:
        value = np.mean(self() if values is None else values)
        return "" if np.isnan(value) else f"{value:.1f}{self.mark}"


@dataclass(frozen=True)
class Figures:
    recorded: Sequence[tuple[Row, Line]]
    trained: Results

    @classmethod
    def of(cls, record: Record) -> Self:
        lines, trained = record.read(), Record(record.path.with_name("methods_field.jsonl")).read()
        recorded = [(row, lines[row.key]) for row in of.rows() if row.key in lines]
        return cls(recorded, Results(list(trained.values())))

    @property
    def current(self) -> set[str]:
        return {row.key for row, line in self.recorded if line | row.made_by == line}

    def __call__(
        self, label: str, *kinds: str, backbone: str = DEFAULT_BACKBONE, suite: str = "Field suite"
    ) -> Figure:
        """At the best of the label's settings."""
        lines = []
        for kind in kinds or [NATURAL]:
            wanted = (label, kind, backbone, suite)
            found = [
                x for r, x in self.recorded if (r.label, r.kind, r.backbone, r.suite) == wanted
            ]
            if not found:
                return Figure([], "")
            lines.append(max(found, key=lambda line: sum(line["measures"].get("accuracy", []))))
        return Figure(lines, STALE * (not self.current >= {line["key"] for line in lines}))


def tables(figures: Figures) -> Mapping[str, str]:
    makers = (
        headline,
        pairs,
        suites,
        rivals,
        uneven,
        backbones,
        ablation,
        unseen,
        labels,
        unfamiliar,
    )
    return {make.__name__: make(figures) for make in makers}


def headline(figures: Figures) -> str:
    baseline, default, best = figures(BASELINE), figures(DEFAULT), figures(of.ALL_LABELS)
    taught = figures(of.CHOSEN)
    columns = [(baseline, baseline()), (default, default())]
    columns += [(taught, taught("accuracy at 50")), (best, best())]
    tasks = np.array([pair.task for pair in FIELD])
    places = {title: tasks == task for task, title in _SHIFTS.items()} | {"Mean": tasks != ""}
    return _by_place(["", "Baseline", "`da adapt`", "50 labels", "All labels"], columns, places)


def _by_place(
    header: list[str], columns: list[tuple[Figure, ByPair]], places: Mapping[str, Any]
) -> str:
    body = (
        [name, *(figure.cell(np.resize(values, len(FIELD))[at]) for figure, values in columns)]
        for name, at in places.items()
    )
    return markdown(header, body)


def pairs(figures: Figures) -> str:
    baseline, default, best = figures(BASELINE), figures(DEFAULT), figures(of.ALL_LABELS)
    columns = [
        (baseline, baseline()),
        (default, default()),
        (default, default("confidence")),
        (default, default.gap()),
        (best, best()),
    ]
    places = {str(pair): slice(at, at + 1) for at, pair in enumerate(FIELD)} | {"Mean": slice(None)}
    header = ["", "Baseline", "Default", "Its confidence", "Difference", "All target labels"]
    return _by_place(header, columns, places)


def suites(figures: Figures) -> str:
    return markdown(
        ["", "Baseline", "Whitening and self-training", "Default"],
        (
            [suite, *(figures(label, suite=suite).cell() for label in (BASELINE, FLOOR, DEFAULT))]
            for suite in list(of.SUITES)[1:]
        ),
    )


def rivals(figures: Figures) -> str:
    def row(label: str) -> list[str]:
        figure = figures(label)
        options = figure.lines[0]["options"] if figure.lines else {}
        varied = {k: x for k, x in options.items() if label in of.RIVALS and k != "adapter"}
        setting = ", ".join(f"`{name}={value}`" for name, value in varied.items())
        return [label, figure.cell(), figure.cell(figure.gap()), setting]

    *others, best = of.RIVALS
    tpn = [*figures.trained.by_seed("tpn", [str(pair) for pair in FIELD]).values()]
    trained = [["TPN", f"{np.mean(tpn):.1f}", "", ""]] if tpn else []
    body = [*map(row, [BASELINE, *others]), *trained, row(DEFAULT), row(best)]
    return markdown(["", "Accuracy", "Confidence is off by", "Best setting"], body)


def uneven(figures: Figures) -> str:
    def row(kind: str) -> list[str]:
        default = figures(DEFAULT, kind)
        losses = int((figures(BASELINE, kind)() - default() > _NOTABLE_LOSS).sum())
        shown = [figures(label, kind).cell() for label in (BASELINE, FLOOR, DEFAULT)]
        more = [default.cell(default.gap()), default.cell(default("doubted"))]
        return [kind, *shown, figures(of.SHARES_GIVEN, kind).cell(), str(losses), *more]

    header = ["Target", "Baseline", "Whitening and self-training", "Default", "With `--shares`"]
    header += [f"Pairs that lose over {_NOTABLE_LOSS}", "Confidence is off by", "Says its doubt, %"]
    return markdown(header, map(row, KINDS))


def backbones(figures: Figures) -> str:
    return markdown(
        ["", "Baseline", "Whitening and self-training", "Default"],
        (
            [title, *(figures(label, backbone=name).cell() for label in (BASELINE, FLOOR, DEFAULT))]
            for title, name in of.BACKBONES.items()
        ),
    )


def ablation(figures: Figures) -> str:
    def row(label: str) -> list[str]:
        changed = ", ".join(f"`{k}={x}`" for k, x in of.ABLATIONS.get(label, {}).items())
        return [label, changed, figures(label).cell(), figures(label, *UNEVEN).cell()]

    body = map(row, [DEFAULT, of.NO_NAMES, *of.ABLATIONS])
    return markdown(["", "Setting", "As it comes", "Mean of the six uneven kinds"], body)


def unseen(figures: Figures) -> str:
    """For each task, the constants that do best on the other four, over every kind of target."""
    tried = {label: every for label in of.TRIED if (every := figures(label, *KINDS)).lines}
    tasks = np.array([pair.task for pair in FIELD])
    body = []
    for title, kinds in {"as it comes": [NATURAL], "the six uneven kinds": UNEVEN}.items():
        held_out, default = np.full(len(FIELD), np.nan), figures(DEFAULT, *kinds)
        for task in FIELD_TASKS if tried else ():
            best = max(tried, key=lambda label: tried[label]()[tasks != task].mean())
            held_out[tasks == task] = figures(best, *kinds)()[tasks == task]
        marked = max(tried.values(), key=lambda figure: figure.mark, default=default)
        body.append([title, default.cell(), marked.cell(held_out)])
    return markdown(["Target", "The default's constants", "Chosen without the task"], body)


def labels(figures: Figures) -> str:
    def row(title: str, figure: Figure, gap: bool = False) -> list[str]:
        def cell(at: str) -> str:
            return figure.cell(figure.gap(at) if gap else figure(f"accuracy{at}"))

        return [title, *(cell(f" at {count}") for count in (0, *of.LABELS, 100))]

    body = [row(label, figures(label)) for label in (of.CHOSEN, of.MISTAKEN, of.DRAWN)]
    body.append(row("chosen: confidence is off by", figures(of.CHOSEN), gap=True))
    return markdown(["Labels", *map(str, (0, *of.LABELS, 100))], body)


def unfamiliar(figures: Figures) -> str:
    def row(figure: Figure, name: str) -> list[str]:
        measures = (f"{measure} {name}" for measure in ("auroc of", "flagged of", "flagged beside"))
        return [name, *(figure.cell(figure(measure)) for measure in measures)]

    body = [row(figures(MISSING, suite=of.MANY_CLASSES), MISSING)]
    body += [row(figures(of.STRANGERS), name) for name in STRANGERS]
    return markdown(["Images", "AUROC, %", "Flagged, %", "Other images flagged, %"], body)
