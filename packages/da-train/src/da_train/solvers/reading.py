"""One reading of the target: its labels and their classifier, each fitted to the other in turn."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from da_train.solvers.constants import AlignConfig
from da_train.solvers.domains import Domains
from da_train.solvers.spaces import shrunk, spread, standardised

_NEVER, _TINY = -1e4, 1e-10


@dataclass(frozen=True)
class Reading:
    shares: Tensor
    offset: Tensor
    """How far these shares would move the source's mean."""
    weight: Tensor
    bias: Tensor
    scores: Tensor
    """Of the target's images, each by itself."""
    labels: Tensor
    """Of the target's images, with their neighbours' help."""

    def logits(self, sharpness: float) -> Tensor:
        return sharpness * self.scores + log_shares(self.shares)


def aligned_scores(domains: Domains, shares: Tensor, config: AlignConfig) -> Tensor:
    """What the source's classes and their names say of the target, once it is aligned."""
    offset = shares @ domains.class_offsets
    weight, bias = _discriminants(
        domains.class_directions, domains.scatter, _present(domains, shares), config
    )
    scores = domains.target.directions(offset=offset) @ weight + bias
    return with_names(scores, domains, domains.target.mean - offset)


def with_names(scores: Tensor, domains: Domains, centre: Tensor) -> Tensor:
    if domains.names is None:
        return standardised(scores)
    named = standardised((domains.target.rows - centre) @ domains.names.T)
    return standardised(standardised(scores) + domains.name_skill * named)


def read(
    domains: Domains, scores: Tensor, shares: Tensor, config: AlignConfig, freedom: float = 0
) -> Reading:
    """Start from `scores`. With a `freedom` of 0 the shares stay; with 1 they follow the labels."""
    given, labelled = shares, len(domains.answers)
    answers = one_hot(domains.answers, len(shares)).float()
    pull = torch.full([len(scores), 1], config.pull)
    pull[:labelled] = 0
    if labelled:
        wanted = standardised(answers)
        directions = domains.target.directions(offset=shares @ domains.class_offsets)
        scores = scores + directions @ _correction(directions, scores, wanted, config)
    for _ in range(config.rounds):
        if labelled:
            scores = torch.cat([wanted, standardised(scores)[labelled:]])
        smoothed = standardised(domains.graph.smoothed(scores, pull))
        beliefs = (config.sharpness * smoothed + log_shares(shares)).softmax(1)
        beliefs[:labelled] = answers
        shares = given.lerp(beliefs.mean(0), freedom)
        offset = shares @ domains.class_offsets
        directions = domains.target.directions(offset=offset)
        weight, bias = _classifier(domains, directions, beliefs, _present(domains, given), config)
        scale = spread(directions @ weight + bias)
        weight, bias = weight / scale, bias / scale
        if labelled:
            weight = weight + _correction(directions, directions @ weight + bias, wanted, config)
        scores = directions @ weight + bias
    return Reading(shares, offset, weight, bias, scores, beliefs.argmax(1))


def _correction(directions: Tensor, scores: Tensor, wanted: Tensor, config: AlignConfig) -> Tensor:
    """A ridge regression of what the scores lack on the labelled images."""
    rows, scores = directions[: len(wanted)], scores[: len(wanted)]
    errors = wanted - scores + scores.mean(1, keepdim=True)
    weight: Tensor = torch.linalg.solve(shrunk(rows.T @ rows, config.shrinkage), rows.T @ errors)
    return weight


def _classifier(
    domains: Domains, directions: Tensor, beliefs: Tensor, present: Tensor, config: AlignConfig
) -> tuple[Tensor, Tensor]:
    """Gaussian classes with one covariance, for which the source's classes are the prior."""
    sizes, prior = beliefs.sum(0)[:, None], config.source_images
    sums = beliefs.T @ directions
    means = sums / sizes.clamp_min(_TINY)
    scatter = (directions * beliefs.sum(1, keepdim=True)).T @ directions - means.T @ sums
    scatter = (scatter + prior * len(sums) * domains.scatter) / (sizes.sum() + prior * len(sums))
    shifts = domains.class_directions - means
    in_both = torch.minimum(sizes / sizes.sum(), domains.source_shares[:, None])
    scatter = scatter + config.shift_penalty * (in_both * shifts).T @ shifts
    means = (sums + prior * domains.class_directions) / (sizes + prior).clamp_min(_TINY)
    return _discriminants(means, scatter, present, config)


def _discriminants(
    means: Tensor, scatter: Tensor, present: Tensor, config: AlignConfig
) -> tuple[Tensor, Tensor]:
    """Scores by the angle to each class's mean, as a length would favour the classes that moved."""
    centre = present @ means / present.sum()
    weight = torch.linalg.solve(shrunk(scatter, config.shrinkage), (means - centre).T)
    weight = weight * ((means - centre).T * weight).sum(0).clamp_min(_TINY).rsqrt()
    return weight, -centre @ weight


def _present(domains: Domains, shares: Tensor) -> Tensor:
    """The chance that each class has an image in the target."""
    return -(-shares * len(domains.target.rows)).expm1()


def log_shares(shares: Tensor) -> Tensor:
    return shares.log().clamp_min(_NEVER)
