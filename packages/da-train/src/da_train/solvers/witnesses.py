"""`align` with several sources, or with a model's opinion in place of a source.

Either way one source is made first. docs/own-model.md and docs/adapting.md give the reasons.
"""

import math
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
from da_train.solvers.trial import Trial

UNPROVEN = "unproven"
"""Names the doubt that the solution is any better than the model that it started from."""

_TINY, _WEIGHED_IMAGES, _BALANCING_ROUNDS = 1e-6, 2000, 50
_ENOUGH_LABELS, _SAME_SHARES_WITHIN = 10, 0.1
_NAMES, _NAMES_BY_CHANCE = 12.0, 0.5
_STEADIER_BY_CHANCE = 0.7
"""With two classes. Like the names' chance, it falls with the root of the number of borders."""
_STRAY_LINKS = 0.05
"""The share of neighbours that even the right labels part."""
_TO_REPLACE, _TO_RESTORE = math.log(20), math.log(4)
"""The evidence that it takes to reverse the verdict without labels. Harm is the worse mistake."""


@dataclass(frozen=True)
class Witnesses:
    domains: Tensor | None = None
    """For each source image, the number of its source, if there are several."""
    opinions: Tensor | None = None
    """A model's logits for the target's first images, if there is no source."""
    shot_opinions: Tensor | None = None
    """The same for the labelled images, with NaN for any whose label the model has learnt."""


def solve_with(
    align: Align, problem: Problem, witnesses: Witnesses
) -> tuple[Solution, list[float]]:
    """Also returns the share of each of several sources that was used."""
    if witnesses.opinions is not None:
        return _from_opinions(align, problem, witnesses), []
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


def _from_opinions(align: Align, problem: Problem, witnesses: Witnesses) -> Solution:
    """The target, labelled by the model and the class names, stands in for a source.

    The solution is in doubt unless it is shown to beat the model. Steadiness gives a first
    verdict, which labels can reverse.
    """
    logits, answers = witnesses.opinions, problem.shot_labels
    assert problem.target is not None
    assert logits is not None
    features, classes, said = problem.target[: len(logits)], logits.shape[1], logits.argmax(1)
    rows = unit_blocks(features, problem.widths)
    graph = _graph(rows, align.config)
    own, labels = _corrected(problem, rows, logits, graph)

    def taught(labels: Tensor, problem: Problem, shares: Tensor | None) -> Solution:
        shares = shares if problem.shares is None else problem.shares
        stand_in = replace(problem, source=features, source_labels=labels, names=None)
        return replace(align.solve(replace(stand_in, shares=shares)), doubts={})

    unlabelled = replace(problem, shots=None, shot_labels=None)
    solution = taught(labels, unlabelled, _shares(labels, problem.num_classes))
    # A bias for a new look cannot be told from a common class. But a model that parts images which
    # look alike is wrong on one of them, so it is overruled only by answers that part far fewer.
    before, after = (_parted(x, graph) for x in (said, solution.head(features).argmax(1)))
    by_chance = _STEADIER_BY_CHANCE / (classes - 1) ** 0.5
    better = after < (before + _STRAY_LINKS) * (1 - by_chance)
    if (shares := problem.shares) is not None:
        moved = (_shares(said, len(shares)) - shares).abs().sum() / 2
        better |= bool(moved > _SAME_SHARES_WITHIN or not shares.all())

    if problem.shots is None or answers is None:
        doubt = (
            f"The given model may suit these images as it is. It gives two answers to {before:.0%} "
            f"of the pairs that look alike, and the adapted model to {after:.0%}, which proves no "
            "gain. Labels can settle it."
        ) + " So can the target's class shares, given with --shares." * (shares is None)
    else:
        doubt = (
            f"The {len(answers):,} labels do not show the adapted model to be better than the "
            "given one. More may."
        )
        assert witnesses.shot_opinions is not None
        trial = Trial.of(problem, logits, witnesses.shot_opinions)
        solution = taught(trial.amended(labels), problem, None)
        better = trial.log_odds(solution) > (-_TO_RESTORE if better else _TO_REPLACE)
        if not better:  # Then the model's own answers and class shares may be the better start.
            said = trial.amended(said)
            second = taught(said, problem, _shares(torch.cat([said, answers]), problem.num_classes))
            # The model cannot give a class that the labels have added.
            if better := problem.num_classes > classes or trial.log_odds(second) > _TO_REPLACE:
                solution, own, labels = second, said, said
    solution = replace(solution, doubts={} if better else {UNPROVEN: doubt})
    if answers is not None and len(answers) >= max(classes, _ENOUGH_LABELS):
        return solution  # `align` has checked its confidence on them.

    # `align` takes its source's labels to be right, so it is too sure. Go by the witnesses' assent.
    found = solution.head(features)
    agreed = torch.stack([own, labels]) == found.argmax(1)
    factor = scale_for_confidence(found, (int(agreed.sum()) + 1) / (agreed.numel() + 2))
    for name in ("weight", "bias"):
        solution.head.get_parameter(name).mul_(factor)
    return solution


def _corrected(
    problem: Problem, rows: Tensor, logits: Tensor, graph: Graph
) -> tuple[Tensor, Tensor]:
    """The model's labels if a new look is all that biases it: alone, and with the class names."""
    # A new look also flattens some classes' scores, so all are given one variance.
    scores = (logits - logits.mean(0)) / (logits.std(0, correction=0) + _TINY)
    classes, own = logits.shape[1], scores / spread(scores)
    votes = own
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
    return own.argmax(1), votes.argmax(1)


def _parted(labels: Tensor, graph: Graph) -> float:
    """The share of an image's neighbours that have another label, on average."""
    return 1 - float(graph.around(one_hot(labels).float()).gather(1, labels[:, None]).mean())


def _shares(labels: Tensor, classes: int) -> Tensor:
    return labels.bincount(minlength=classes) / len(labels)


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
