"""Which network suits the data, when the user names none.

A small network that is trained from scratch wins where a simple shape is the class, as with digits.
Pretrained features win on nearly everything else, thumbnails included. So small images get a short
trial of the small network; only if that leaves a doubt is the pretrained one fetched and weighed.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from da_adapt.fit.feeds import Feeds
from da_adapt.fit.look import colour_tells_classes
from da_adapt.fit.plan import Planner
from da_adapt.fit.training import build_method
from da_adapt.read.inputs import Inputs
from da_adapt.settings.request import AUTO, SOLVED_BASELINE, Algorithm, Request, behind
from da_backbones import DEFAULT_BACKBONE, ModelError
from da_data import draw_shots, sample
from da_train import Trainer
from da_train.solvers import held_out_accuracy

_OUTLINE, _COLOUR, _PAPERS = "conv6", "conv6-signed", "lenet"
_ROUNDS = (15, 25, 40, 80, 140)
"""Steps of the trial, which ends at the first round that settles the question."""
_SOURCE_IMAGES, _TARGET_IMAGES, _WEIGHED_A_CLASS = 4000, 300, 20
_HELD_OUT_ONE_IN = 5
_LEARNT = {_OUTLINE: 0.9, _COLOUR: 0.98}
"""Of the way from chance to no errors. Colours are easy to learn, but vary between domains."""
_SPREAD = 0.8
_LEAD = 0.05


@dataclass(frozen=True)
class Choice:
    backbone: str | None = None
    reason: str = ""
    doubts: dict[str, str] = field(default_factory=dict)


def choose_network(planner: Planner, feeds: Feeds) -> Choice:
    request = planner.request
    named = [Algorithm.named(method) for method in request.methods if method != AUTO]
    if solvers := [algorithm.name for algorithm in named if not algorithm.trains]:
        return Choice(DEFAULT_BACKBONE, f"{solvers[0]} works on pretrained features.")
    if not planner.look.small:
        return Choice(DEFAULT_BACKBONE, "A small network would lose most of these images' pixels.")
    if request.given.get("training.depth", request.given.get("depth", "all")) != "all":
        return Choice(DEFAULT_BACKBONE, "Only a pretrained network can be partly frozen.")

    tried = _COLOUR if colour_tells_classes(planner.inputs.source) else _OUTLINE
    # The methods from papers keep the network that they are compared on.
    learns_from_shots = any("shots" in a.uses for m in request.methods for a in behind(m))
    small = tried if learns_from_shots else _PAPERS
    if drawing := [algorithm.name for algorithm in named if algorithm.kind.needs_pixels]:
        return Choice(small, f"{drawing[0]} draws small images.")
    feeds.say("The images are small, so a short trial chooses the network.")
    accuracy, settled = _trial(tried, planner, feeds)
    found = f"In a short trial, a small network got {accuracy:.0%} of unseen source images right"
    if settled:
        return Choice(small, f"{found}.")
    try:
        rival = _pretrained_accuracy(planner, feeds)
    except ModelError as error:
        doubt = f"A pretrained network may do far better, but could not be tried: {error}"
        return Choice(small, f"{found}.", {"network": doubt})
    # Of two equals, pretrained features lose less in a new domain.
    winner = small if accuracy > rival + _LEAD else DEFAULT_BACKBONE
    return Choice(winner, f"{found}, and pretrained features {rival:.0%}.")


def _trial(backbone: str, planner: Planner, feeds: Feeds) -> tuple[float, bool]:
    """The small network's held-out accuracy, as a mean over classes, and whether it suffices."""
    source, target = planner.inputs.source, planner.inputs.target
    classes = len(source.classes)
    source = draw_shots(source, max(_HELD_OUT_ONE_IN, _SOURCE_IMAGES // classes), seed=0)
    inputs = Inputs(source, target and sample(target, _TARGET_IMAGES, seed=0))
    # No setting of the user's, such as a small number of steps, may colour the evidence.
    planner = replace(planner, request=Request.of("source-only", {}))
    settings = planner.settings("source-only", Algorithm.named("source-only"), backbone)
    feeds = Feeds(feeds.runtime, memo={})
    inputs = feeds.readable([settings], inputs)
    labels = inputs.source.required_labels()
    by_class = [np.flatnonzero(labels == label) for label in range(len(inputs.source.classes))]
    held = np.concatenate([rows[1::_HELD_OUT_ONE_IN] for rows in by_class])
    if not len(held):
        return 0.0, False
    taught = inputs.source.select(np.delete(np.arange(len(labels)), held))
    inputs = feeds.readable(
        [settings], Inputs(taught, inputs.target, test=inputs.source.select(held))
    )
    feed, encoder = feeds.feed(settings, inputs), feeds.encoder(settings)
    method = build_method(Algorithm.named("source-only"), feed, encoder, feed.task(encoder))
    model, truth = nn.Sequential(method.encoder, method.head), feed.labels["test"]
    assert settings.optimization is not None
    for number, steps in enumerate(_ROUNDS):
        batches = replace(feed.batches(), seed=number)
        Trainer(steps, settings.optimization, runtime=feed.runtime).fit(method, batches)
        said = feed.run(model, "test").argmax(1)
        counts = truth.bincount()
        accuracy = float((truth.bincount((said == truth).float()) / counts).nanmean())
        if (accuracy * classes - 1) / (classes - 1) >= _LEARNT[backbone] and (
            backbone == _OUTLINE
            or inputs.target is None
            or _in_use(feed.run(model, "target").argmax(1)) >= _SPREAD * _in_use(said)
        ):
            return accuracy, True
    return accuracy, False


def _in_use(labels: Tensor) -> float:
    return float(torch.special.entr(labels.bincount() / len(labels)).sum().exp())


def _pretrained_accuracy(planner: Planner, feeds: Feeds) -> float:
    """Its features are cached, so they are not wasted if it wins."""
    settings = planner.settings(SOLVED_BASELINE, Algorithm.named(SOLVED_BASELINE), DEFAULT_BACKBONE)
    drawn = draw_shots(planner.inputs.source, _WEIGHED_A_CLASS, seed=0)
    feed = feeds.feed(settings, feeds.readable([settings], Inputs(drawn)))
    return held_out_accuracy(feed.features("source"), feed.labels["source"])
