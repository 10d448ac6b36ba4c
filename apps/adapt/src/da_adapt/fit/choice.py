"""Which network suits the data, when the user names none.

A small network that is trained from scratch wins where a simple shape is the class, as with digits.
Pretrained features win on nearly everything else, thumbnails included. So small images get a short
trial of the small network; only if that leaves a doubt is the pretrained one fetched and weighed.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from da_adapt.fit.feeds import Feeds
from da_adapt.fit.look import colour_tells_classes
from da_adapt.fit.plan import Planner
from da_adapt.fit.training import build_method
from da_adapt.read.inputs import Inputs
from da_adapt.settings.request import AUTO, SOLVED_BASELINE, Algorithm, Request, behind
from da_backbones import DEFAULT_BACKBONE, ModelError, fastest
from da_data import draw_shots, sample
from da_train import Trainer
from da_train.solvers import held_out_accuracy

_OUTLINE, _COLOUR, _PAPERS = "conv6", "conv6-signed", "lenet"
_ROUNDS = (40, 40, 80, 140)
"""Steps of the trial, which ends at the first round that settles the question."""
_SOURCE_IMAGES, _TARGET_IMAGES, _WEIGHED_IMAGES = 4000, 300, 120
_HELD_OUT_ONE_IN = 5
_LEARNT = 0.95
"""Of the way from chance to no errors."""
_SPREAD = 0.6
"""Of the classes that the source's predictions amount to."""


@dataclass(frozen=True)
class Choice:
    backbone: str | None = None
    reason: str = ""
    doubts: dict[str, str] = field(default_factory=dict)


class Score(NamedTuple):
    accuracy: float
    images: int

    def learnt(self, classes: int) -> bool:
        return (self.accuracy * classes - 1) / (classes - 1) >= _LEARNT

    def lead_over(self, other: Score) -> float:
        """In standard errors, with a hit and a miss added to each (Agresti and Caffo)."""
        shares = [
            ((s.accuracy * s.images + 1) / (s.images + 2), s.images + 2) for s in (self, other)
        ]
        variance = sum(share * (1 - share) / count for share, count in shares)
        return float((shares[0][0] - shares[1][0]) / variance**0.5)


def choose_network(planner: Planner, feeds: Feeds) -> Choice:
    request = planner.request
    depth = request.given.get("training.depth", request.given.get("depth"))
    pretrained = DEFAULT_BACKBONE
    if depth in (None, "adapter"):  # Training a backbone takes floating point.
        pretrained = fastest(pretrained, request.computation.precision, feeds.runtime.device)
    named = [Algorithm.named(method) for method in request.methods if method != AUTO]
    if planner.inputs.source is None:
        return Choice(pretrained, "Without source images, only pretrained features serve.")
    if solvers := [algorithm.name for algorithm in named if not algorithm.trains]:
        return Choice(pretrained, f"{solvers[0]} works on pretrained features.")
    if not planner.look.small:
        return Choice(pretrained, "A small network would lose most of these images' pixels.")
    if depth not in (None, "all"):
        return Choice(pretrained, "Only a pretrained network can be partly frozen.")

    small = _PAPERS  # The methods from papers keep the network that they are compared on.
    if any("shots" in a.uses for method in request.methods for a in behind(method)):
        small = _COLOUR if colour_tells_classes(planner.inputs.required_source()) else _OUTLINE
    if drawing := [algorithm.name for algorithm in named if algorithm.kind.needs_pixels]:
        return Choice(small, f"{drawing[0]} draws small images.")
    feeds.say("The images are small, so a short trial chooses the network.")
    score, settled = _trial(planner, feeds)
    found = f"In a trial, a small network got {score.accuracy:.0%} of unseen source images right"
    if settled:
        return Choice(small, f"{found}.")
    try:
        rival = _weigh_pretrained(planner, feeds, pretrained)
    except ModelError as error:
        doubt = f"A pretrained network may do far better, but could not be tried: {error}"
        return Choice(small, f"{found}.", {"network": doubt})
    # Pretrained features lose less in a new domain, above all less than a half-trained network.
    needed = 2 if score.learnt(len(planner.inputs.classes)) else 4
    winner = small if score.lead_over(rival) > needed else pretrained
    return Choice(winner, f"{found}, and pretrained features {rival.accuracy:.0%}.")


def _trial(planner: Planner, feeds: Feeds) -> tuple[Score, bool]:
    """The small network's held-out accuracy, as a mean over classes, and whether it suffices.

    The network ignores colours: they are easy to learn, and seldom survive a change of domain.
    """
    source, target = planner.inputs.required_source(), planner.inputs.target
    source = draw_shots(source, max(_HELD_OUT_ONE_IN, _SOURCE_IMAGES // len(source.classes)), 0)
    # No setting of the user's, such as a small number of steps, may colour the evidence.
    algorithm = Algorithm.named("source-only")
    planner = replace(planner, request=Request.of(algorithm.name, {}))
    settings = planner.settings(algorithm.name, algorithm, _OUTLINE)
    feeds = Feeds(feeds.runtime, memo={})
    source = feeds.readable([settings], Inputs(source)).required_source()
    labels, classes = source.required_labels(), len(source.classes)
    held = np.concatenate(
        [np.flatnonzero(labels == c)[1::_HELD_OUT_ONE_IN] for c in range(classes)]
    )
    score = Score(0.0, len(held))
    if not len(held):
        return score, False
    taught = source.select(np.delete(np.arange(len(labels)), held))
    inputs = Inputs(taught, target and sample(target, _TARGET_IMAGES, 0), test=source.select(held))
    feed, encoder = (
        feeds.feed(settings, feeds.readable([settings], inputs)),
        feeds.encoder(settings),
    )
    method = build_method(algorithm, feed, encoder, feed.task(encoder))
    model, truth = nn.Sequential(method.encoder, method.head), feed.labels["test"]
    assert settings.optimization is not None
    for number, steps in enumerate(_ROUNDS):
        batches = replace(feed.batches(), seed=number)
        Trainer(steps, settings.optimization, runtime=feed.runtime).fit(method, batches)
        said = feed.run(model, "test").argmax(1)
        by_class = truth.bincount((said == truth).float()) / truth.bincount()
        score = Score(float(by_class.nanmean()), len(held))
        # A few objects, each photographed many times, are learnt as quickly as digits are.
        if score.learnt(classes) and planner.look.grey_source:
            on_target = feed.run(model, "target").argmax(1) if target else said
            if _in_use(on_target) >= _SPREAD * _in_use(said):
                return score, True
    return score, False


def _in_use(labels: Tensor) -> float:
    return float(torch.special.entr(labels.bincount() / len(labels)).sum().exp())


def _weigh_pretrained(planner: Planner, feeds: Feeds, backbone: str) -> Score:
    """Its features are cached, so they are not wasted if it wins."""
    source = planner.inputs.required_source()
    settings = planner.settings(SOLVED_BASELINE, Algorithm.named(SOLVED_BASELINE), backbone)
    drawn = draw_shots(source, max(_HELD_OUT_ONE_IN, _WEIGHED_IMAGES // len(source.classes)), 0)
    feed = feeds.feed(settings, feeds.readable([settings], Inputs(drawn)))
    labels = feed.labels["source"]
    return Score(held_out_accuracy(feed.features("source"), labels), len(labels))
