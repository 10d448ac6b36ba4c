"""Maps of the embeddings of both domains: before, after and during adaptation."""

import copy
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from da_adapt.fit.feed import Feed
from da_adapt.fit.training import Trained, watched_positions
from da_adapt.report.colours import class_colour
from da_adapt.report.tsne import tsne, turned_towards

if TYPE_CHECKING:
    from da_adapt.ship.outputs import Outcome

_POINTS_A_DOMAIN, _POINTS_A_DOMAIN_IN_A_FRAME = 300, 180
_LEGEND_UP_TO = 40
_RADIUS = 190

Embedded = dict[str, Tensor]
"""As a snapshot of training: `ROLE_embeddings` and predicted `ROLE_labels`, of watched images."""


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


@torch.no_grad()
def gather(feed: Feed, adapted: Trained, baseline: Trained | None) -> dict[str, Embedded]:
    """The finished models' embeddings. Every process must call this, as they share the passes."""
    models = {"baseline": None if baseline is adapted else baseline, "adapted": adapted}
    gathered: dict[str, Embedded] = {}
    for name, model in models.items():
        if model is None:
            continue
        head, gathered[name] = copy.deepcopy(model.head).cpu(), {}
        for role, chosen in _mapped_positions(feed).items():
            embeddings = model.feed.run(model.network, role, chosen)
            gathered[name][f"{role}_embeddings"] = embeddings
            gathered[name][f"{role}_labels"] = head(embeddings).argmax(1)
    return gathered


def maps(outcome: "Outcome") -> Maps:
    feed, snapshots = outcome.feed, outcome.adapted.history.snapshots
    positions = _mapped_positions(feed)
    truth = {role: feed.labels[role][at] for role, at in positions.items() if role in feed.labels}
    classes = feed.inputs.source.classes

    def drawn(series: list[Embedded], most: int) -> list[list[Marks]]:
        marks, reference = [], None
        for embedded in reversed(series):
            roles = [role for role in positions if f"{role}_embeddings" in embedded]
            layout = tsne(torch.cat([embedded[f"{role}_embeddings"][:most] for role in roles]))
            reference = layout = layout if reference is None else turned_towards(layout, reference)
            labels = {role: truth.get(role, embedded[f"{role}_labels"])[:most] for role in roles}
            marks.append(_marks(layout, labels, classes))
        return marks[::-1]

    final = drawn(list(outcome.embedded.values()), _POINTS_A_DOMAIN)
    frames = drawn([snapshots[step] for step in sorted(snapshots)], _POINTS_A_DOMAIN_IN_A_FRAME)
    listed = classes if len(classes) <= _LEGEND_UP_TO else ()
    return Maps(
        next((role for role in positions if role != "source"), None),
        dict(zip(outcome.embedded, final, strict=True)),
        dict(zip(sorted(snapshots), frames, strict=True)),
        [(name, class_colour(index)) for index, name in enumerate(listed)],
    )


def _mapped_positions(feed: Feed) -> dict[str, Tensor]:
    """The source, and the test set before the target, since its true classes can be shown."""
    watched = watched_positions(feed)
    watched["source"] = watched["source"][:_POINTS_A_DOMAIN]  # It has an image of every class.
    if feed.inputs.shots:
        watched["shots"] = feed.spread("shots", _POINTS_A_DOMAIN)
    others = [role for role in ("test", "target", "shots") if role in watched]
    return {role: watched[role] for role in ["source", *others[:1]]}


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
