"""Maps of the embeddings of both domains: before, after and during adaptation."""

from typing import NamedTuple

import torch
from torch import Tensor

from da_adapt.judge.outcome import Outcome
from da_adapt.report.colours import class_colour
from da_adapt.report.tsne import tsne, turned_towards
from da_adapt.run.candidate import MAPPED, MAPPED_IN_A_FRAME, View

_LEGEND_UP_TO = 40
_RADIUS = 190


class Marks(NamedTuple):
    """The images of one class in one domain, as an SVG path."""

    domain: str
    name: str
    colour: str
    path: str


class Maps(NamedTuple):
    role: str | None
    """The images that stand for the new domain."""
    final: dict[str, list[Marks]]
    """By model."""
    frames: dict[int, list[Marks]]
    """By step."""
    legend: list[tuple[str, str]]


def maps(outcome: Outcome) -> Maps:
    run, outputs = outcome.run, outcome.adapted.outputs
    # The test set before the target, since its true classes can be shown.
    other = next((r for r in ("test", "target", "shots") if f"{r}_labels" in outputs.final), None)
    positions = {r: outputs.final[f"{r}_positions"] for r in ("source", other) if r and run.size(r)}
    truth = {r: known[at] for r, at in positions.items() if (known := run.labels(r)) is not None}
    classes, snapshots = run.classes, outputs.snapshots

    def drawn(series: list[View], most: int) -> list[list[Marks]]:
        marks, reference = [], None
        for embedded in reversed(series):
            roles = [role for role in positions if f"{role}_embeddings" in embedded]
            layout = tsne(torch.cat([embedded[f"{role}_embeddings"] for role in roles]))
            reference = layout = layout if reference is None else turned_towards(layout, reference)
            labels = {role: truth.get(role, embedded[f"{role}_labels"])[:most] for role in roles}
            marks.append(_marks(layout, labels, classes))
        return marks[::-1]

    views = {name: view for name, model in outcome.models.items() if (view := model.outputs.final)}
    final = drawn(list(views.values()), MAPPED)
    frames = drawn(list(snapshots.values()), MAPPED_IN_A_FRAME)
    listed = classes if len(classes) <= _LEGEND_UP_TO else ()
    return Maps(
        other,
        dict(zip(views, final, strict=True)),
        dict(zip(snapshots, frames, strict=True)),
        [(name, class_colour(index)) for index, name in enumerate(listed)],
    )


def _marks(layout: Tensor, labels: dict[str, Tensor], classes: tuple[str, ...]) -> list[Marks]:
    places = iter((layout * _RADIUS / layout.abs().max().clamp(min=1e-6)).round().int().tolist())
    marks = []
    for role, of_role in labels.items():
        domain = "source" if role == "source" else "target"
        shape = "h0" if role == "source" else "m-3-3l6 6m0-6l-6 6"  # A dot, or a cross.
        paths: dict[int, str] = {}
        for label, (x, y) in zip(of_role.tolist(), places, strict=False):
            paths[label] = f"{paths.get(label, '')}M{x} {y}{shape}"
        marks += [Marks(domain, classes[i], class_colour(i), path) for i, path in paths.items()]
    return marks
