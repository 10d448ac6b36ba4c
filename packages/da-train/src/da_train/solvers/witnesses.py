"""`align` with several sources, or with a model's opinion in place of a source.

Either way one source is made first. docs/own-model.md gives the reasons and the results.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from da_backbones import unit_blocks
from da_train.solvers.align import Align
from da_train.solvers.calibration import scale_for_confidence
from da_train.solvers.constants import AlignConfig
from da_train.solvers.graph import Graph
from da_train.solvers.probe import ProbeConfig, Ridge
from da_train.solvers.problem import Problem, Solution
from da_train.solvers.spaces import class_means, second_moment, spread, standardised, whitening

_TINY, _WEIGHED_IMAGES, _BALANCING_ROUNDS, _WORTH_SAYING = 1e-6, 2000, 50, 0.2
_ENOUGH_LABELS = 10
_HALF_REMOVED, _STEEPNESS = 0.5, 6
"""The evidence of a new look at which half of a model's bias is removed, and its power."""
_NAMES, _NAMES_BY_CHANCE = 12.0, 0.5


@dataclass(frozen=True)
class Witnesses:
    domains: Tensor | None = None
    """For each source image, the number of its source, if there are several."""
    opinions: Tensor | None = None
    """A model's logits for the target's first images, if there is no source."""


def solve_with(
    align: Align, problem: Problem, witnesses: Witnesses
) -> tuple[Solution, list[float]]:
    """Also returns the share of each of several sources that was used."""
    if witnesses.opinions is not None:
        return _from_opinions(align, problem, witnesses.opinions), []
    if witnesses.domains is None:
        return align.solve(problem), []
    problem, weights = _merged(problem, witnesses.domains, align.config)
    return align.solve(problem), weights


def _merged(problem: Problem, domains: Tensor, config: AlignConfig) -> tuple[Problem, list[float]]:
    """Each source is moved onto the most useful one, and thinned as far as it is less useful."""
    rows, labels = unit_blocks(problem.source, problem.widths), problem.source_labels
    classes, parts = problem.num_classes, [domains == n for n in range(int(domains.max()) + 1)]
    target = problem.target[:_WEIGHED_IMAGES] if problem.target is not None else problem.source[:0]
    target = unit_blocks(target, problem.widths)
    graph = _graph(target, config) if len(target) > config.neighbours else None

    def worth(part: Tensor) -> float:
        """Whether its labels can be learnt, and its classes follow the target's neighbourhoods."""
        if len(own := labels[part]) < 2:
            return _TINY
        probe = Ridge.fit(rows[part], own, classes, ProbeConfig.ridge, torch.ones(len(own)))
        follows = _coherence(probe(target), graph) if graph else 1
        skill = _kappa(probe.held_out.argmax(1), probe.held_out_labels)
        return (skill if skill > 2 / len(own) ** 0.5 else _TINY) * follows  # Or it may be chance.

    worths = torch.tensor([worth(part) for part in parts])
    weights, best = worths / worths.max(), parts[int(worths.argmax())]
    centres, kept = class_means(rows[best], labels[best], classes), torch.zeros_like(best)
    for part, weight in zip(parts, weights.tolist(), strict=True):
        own = class_means(rows[part], labels[part], classes)
        if (in_both := own.any(1) & centres.any(1)).any():
            rows[part] += (centres - own)[in_both].mean(0)
        # A class that the best source lacks has no better teacher.
        kept |= part & ~centres.any(1)[labels]
        at = part.nonzero()[:, 0]
        kept[at[(torch.arange(round(weight * len(at))) / weight).long()]] = True
    return replace(problem, source=rows[kept], source_labels=labels[kept]), weights.tolist()


def _from_opinions(align: Align, problem: Problem, logits: Tensor) -> Solution:
    """The target, labelled by the model and the class names, stands in for a source."""
    assert problem.target is not None
    features = problem.target[: len(logits)]
    rows, classes = unit_blocks(features, problem.widths), logits.shape[1]
    graph, bias = _graph(rows, align.config), logits.mean(0)
    # A new look also flattens some classes' scores, so all are given one variance.
    deviations = logits.std(0, correction=0) + _TINY
    scores = (logits - bias) * deviations.mean() / deviations
    scale = spread(scores)
    # A model may favour a class for the new look, or because it is common. The look is to blame as
    # far as the bias outweighs the differences between images, if those are more than noise.
    evidence = _coherence(scores, graph) * float(bias.std(correction=0) / scale) + _TINY
    removed = 1 / (1 + (_HALF_REMOVED / evidence) ** _STEEPNESS)
    own = votes = (scores + (1 - removed) * bias) / scale
    if problem.names is not None:
        named = rows[:, : problem.widths[0]] @ problem.names[:classes].T
        named = standardised(named - named.mean(0))
        # The names count as far as the model bears them out, and as it parts images that are alike.
        alike = float((standardised(scores) * named).mean())
        borne_out = max(0.0, alike - _NAMES_BY_CHANCE / (classes - 1) ** 0.5)
        said = scores.argmax(1)
        unsteady = 1 - _kappa(graph.around(one_hot(said, classes).float()), said)
        votes = own + _NAMES * borne_out * min(1.0, unsteady) ** 2 * named
    if problem.shares is not None:
        own, votes = (_with_shares(x, problem.shares[:classes]) for x in (own, votes))
    labels = votes.argmax(1)
    shares = problem.shares
    if shares is None and problem.shots is None:
        shares = labels.bincount(minlength=classes) / len(labels)
    stand_in = replace(problem, source=features, source_labels=labels, names=None, shares=shares)
    solution = align.solve(stand_in)
    if problem.shots is not None and len(problem.shots) >= max(classes, _ENOUGH_LABELS):
        return replace(solution, doubts={})

    # `align` takes its source's labels to be right, so it is too sure. Go by the model's assent.
    found = solution.head(features)
    agreed = (int((found.argmax(1) == own.argmax(1)).sum()) + 1) / (len(found) + 2)
    factor = scale_for_confidence(found, agreed)
    for name in ("weight", "bias"):
        solution.head.get_parameter(name).mul_(factor)
    return replace(solution, doubts=_doubts(logits, removed) if problem.shares is None else {})


def _doubts(logits: Tensor, removed: float) -> dict[str, str]:
    moved = float((logits.argmax(1) != (logits - logits.mean(0)).argmax(1)).float().mean())
    if moved < _WORTH_SAYING:
        return {}
    taken = "are favoured for the new look" if removed > 1 / 2 else "are in fact more common"
    return {
        "shares": f"The given model favours some classes, and {moved:.0%} of its answers depend on "
        f"that. Without labels the cause cannot be known; this run assumes that they {taken}. "
        "If you know the target's class shares, give them with --shares."
    }


def _with_shares(scores: Tensor, shares: Tensor) -> Tensor:
    """With a bias for each class, under which it gets about its share of the images."""
    scores = 4 * scores
    for _ in range(_BALANCING_ROUNDS):
        scores = scores + (shares / (scores.softmax(1).mean(0) + _TINY)).log()
    return scores


def _graph(rows: Tensor, config: AlignConfig) -> Graph:
    centred = rows - rows.mean(0)
    directions = normalize(centred @ whitening(second_moment(centred), config.shrinkage))
    return Graph.of(directions, config.neighbours)


def _coherence(scores: Tensor, graph: Graph) -> float:
    """The correlation of an image's scores with its neighbours'."""
    scores = standardised(scores - scores.mean(0))
    return max(_TINY, float((scores * graph.around(scores)).mean()))


def _kappa(said: Tensor, labels: Tensor) -> float:
    """Agreement beyond chance, from 0 to 1. `said` holds labels, or a share for each class."""
    said = said if said.ndim == 2 else one_hot(said, int(max(said.max(), labels.max())) + 1).float()
    by_chance = float(said.mean(0)[labels].mean())
    return (float(said.gather(1, labels[:, None]).mean()) - by_chance) / (1 - by_chance + _TINY)
