"""One reading of the target: its labels and their classifier, each fitted to the other in turn."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from da_train.solvers.constants import AlignConfig
from da_train.solvers.domains import Domains
from da_train.solvers.spaces import shrunk, spread, standardised

_NEVER, _TINY, _STEPS = -1e4, 1e-10, 15
_STIFFNESS = 0.3
"""The penalty on the change that labels make. From 0.1 to 1, it hardly matters."""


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
    centre = domains.target.mean - shares @ domains.class_offsets
    return with_names(source_scores(domains, shares, config), domains, centre)


def source_scores(domains: Domains, shares: Tensor, config: AlignConfig) -> Tensor:
    weight, bias = _discriminants(
        domains.class_directions, domains.scatter, _present(domains, shares), config
    )
    return domains.target.directions(offset=shares @ domains.class_offsets) @ weight + bias


def with_names(scores: Tensor, domains: Domains, centre: Tensor) -> Tensor:
    if domains.names is None:
        return standardised(scores)
    named = standardised((domains.target.rows - centre) @ domains.names.T)
    return standardised(standardised(scores) + domains.name_skill * named)


def read(
    domains: Domains,
    scores: Tensor,
    shares: Tensor,
    config: AlignConfig,
    freedom: float = 0,
    told: Tensor | None = None,
) -> Reading:
    """Start from `scores`. With a `freedom` of 0 the shares stay; with 1 they follow the labels.

    `told` holds the positions of the answers to use, if not all.
    """
    given, told = shares, torch.arange(len(domains.answers)) if told is None else told
    answers = one_hot(domains.answers[told], len(shares)).float()
    pull = torch.full([len(scores), 1], config.pull).index_fill(0, told, 0)
    if len(told):
        directions = domains.target.directions(offset=shares @ domains.class_offsets)
        scores = scores + directions @ _correction(directions[told], scores[told], answers, config)
    for _ in range(config.rounds):
        if len(told):
            scores = standardised(scores).index_copy(0, told, standardised(answers))
        smoothed = standardised(domains.graph.smoothed(scores, pull))
        beliefs = (config.sharpness * smoothed + log_shares(shares)).softmax(1)
        beliefs[told] = answers
        shares = given.lerp(beliefs.mean(0), freedom)
        offset = shares @ domains.class_offsets
        directions = domains.target.directions(offset=offset)
        weight, bias = _classifier(domains, directions, beliefs, _present(domains, given), config)
        scale = spread(directions @ weight + bias)
        weight, bias, rows = weight / scale, bias / scale, directions[told]
        if len(told):
            weight = weight + _correction(rows, rows @ weight + bias, answers, config)
        scores = directions @ weight + bias
    return Reading(shares, offset, weight, bias, scores, beliefs.argmax(1))


def _correction(rows: Tensor, scores: Tensor, answers: Tensor, config: AlignConfig) -> Tensor:
    """The small change of weights that makes the labelled images' answers likely.

    This is a logistic regression that starts from `scores`, so an expected answer changes little.
    """
    span: Tensor = torch.linalg.qr(rows.T).Q
    rows, logits = config.sharpness * rows @ span, config.sharpness * scores
    # Böhning's bound on the curvature needs no step size.
    step = torch.linalg.inv(rows.T @ rows / 2 + _STIFFNESS * torch.eye(rows.shape[1]))
    change = rows.new_zeros(rows.shape[1], answers.shape[1])
    for _ in range(_STEPS):
        errors = answers - (logits + rows @ change).softmax(1)
        change = change + step @ (rows.T @ errors - _STIFFNESS * change)
    return span @ change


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
