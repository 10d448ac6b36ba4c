"""Measuring a model with few labels: which images to label, and what their labels then show.

Images are parted into strata by what the models say of them. Each stratum is sampled at random.
A telling confidence narrows the intervals, and a misleading one does not break them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Z_95 = 1.959964

_STRATA = 8
_FOR_DISAGREEMENTS, _MOST_DENSELY = 1 / 3, 5
"""Only disagreements tell two models apart, so they get this share of the labels, within reason."""
_CONTINUITY = 0.25
"""Of one label's weight. Half would be safe but wide; with none, coverage dips to 90%."""
_UNSEEN = 1e-6
_GRID = 24


class Plan(NamedTuple):
    strata: Tensor
    """Each image's stratum."""
    order: Tensor
    """The images to label. However early one stops, they are a stratified random sample."""


class Estimate(NamedTuple):
    """A mean, with its 95% intervals."""

    value: float
    interval: tuple[float, float]
    """For the images that were sampled from."""
    new_interval: tuple[float, float]
    """For new images like them, of which those are a sample in turn."""


def plan_audit(confidence: Tensor, differs: Tensor, seed: int, askable: int | None = None) -> Plan:
    """`differs` flags the images that a rival model labels otherwise.

    Only the first `askable` images are put in the order, so they must be a fair sample.
    """
    random = torch.Generator().manual_seed(seed)
    natural = float(differs.double().mean())
    theirs = max(natural, min(_FOR_DISAGREEMENTS, _MOST_DENSELY * natural))

    # Runs of like confidence, none of which mixes agreements with disagreements.
    strata, effort = torch.zeros(len(differs), dtype=torch.long), list[float]()
    for flags, share in ((differs, theirs), (~differs, 1 - theirs)):
        members = flags.nonzero()[:, 0][confidence[flags].argsort(stable=True)]
        for run in members.tensor_split(max(1, round(_STRATA * share))):
            if len(run):
                strata[run] = len(effort)
                effort.append(share * len(run) / len(members))

    shuffled = torch.randperm(min(len(strata), askable or len(strata)), generator=random)
    turns = torch.zeros(len(shuffled), dtype=torch.float64)
    for stratum, share in enumerate(effort):
        own = strata[shuffled] == stratum
        turns[own] = torch.arange(int(own.sum()), dtype=torch.float64) / share
    return Plan(strata, shuffled[turns.argsort(stable=True)])


def stratified_mean(
    values: Tensor, strata: Tensor, sizes: Tensor, possible: Sequence[int], zeros: int = 0
) -> Estimate:
    """The mean of a value over all images, from the `values` of a sample and their `strata`.

    `sizes` counts the images of each stratum, and `zeros` further ones whose value is known to be
    zero. An interval holds every mean that a score test accepts: with one stratum that is Wilson's
    interval for the `possible` values (0, 1), and Tango's for (−1, 0, 1).
    """
    support = torch.tensor(sorted(possible), dtype=torch.float64)
    counts = torch.zeros(len(sizes), len(support), dtype=torch.float64)
    counts.index_add_(0, strata, (values[:, None] == support).double())
    total, seen = int(sizes.sum()) + zeros, counts.sum(1) > 0
    unseen = float(sizes[~seen].sum()) / total
    counts, sizes = counts[seen], sizes[seen].double()
    labels, weights = counts.sum(1), sizes / total
    means = counts @ support / labels
    mean = float(weights @ means)
    least, most = float(support[0]), float(support[-1])

    def bounds(unknown: Tensor, between: float) -> tuple[float, float]:
        """`unknown` is the share of each stratum's variance that its labels leave."""
        reach = weights * unknown / labels
        pull = torch.tensor([-1, 1])[:, None, None] * reach * labels / reach.max().clamp(min=1e-12)
        correction = _CONTINUITY * float(weights @ reach / weights.sum())
        first, step = torch.full((2, 1), -3.0, dtype=torch.float64), 6 / (_GRID - 1)
        for _ in range(3):  # Ever finer, around the furthest tilt that is accepted on each side.
            powers = first + step * torch.arange(_GRID)
            shares = _likeliest(counts, support, 10 ** powers[..., None] * pull)
            theirs = shares @ support
            variance = (shares @ support**2 - theirs**2).clamp(min=0) @ (weights * reach) + between
            accepted = (theirs @ weights - mean).abs() <= Z_95 * variance.sqrt() + correction
            furthest = (accepted * torch.arange(_GRID)).argmax(1, keepdim=True)
            first, step = powers.gather(1, furthest), step / (_GRID - 1)
        low, high = (theirs @ weights).gather(1, furthest)[:, 0].tolist()
        return low + unseen * least, high + unseen * most

    low, high = bounds((sizes - labels) / (sizes - 1).clamp(min=1), 0.0)
    found, left = float(values.sum()) / total, 1 - (len(values) + zeros) / total
    low, high = max(low, found + left * least), min(high, found + left * most)
    value = mean + unseen * float(values.double().mean())
    new_low, new_high = bounds(
        torch.ones_like(sizes), max(0.0, float(weights @ means**2) - mean**2) / total
    )
    return Estimate(
        value,
        (min(low, value), max(high, value)),
        (max(least, min(low, new_low)), min(most, max(high, new_high))),
    )


def _likeliest(counts: Tensor, support: Tensor, tilts: Tensor) -> Tensor:
    """Each value's share in each stratum that maximises log-likelihood + tilt × mean.

    Over all tilts, these are the likeliest shares for every overall mean: [..., strata, values].
    """
    counts, pull = counts + _UNSEEN, tilts[..., None] * support
    gaps = pull.amax(-1, keepdim=True) - pull
    # Shares are counts / (level + gaps), at the level where they add up to one.
    low = torch.full_like(gaps[..., :1], _UNSEEN)
    high = counts.sum(1, keepdim=True).expand_as(low)
    for _ in range(20):
        level = (low * high).sqrt()
        too_much = (counts / (level + gaps)).sum(-1, keepdim=True) > 1
        low, high = level.where(too_much, low), high.where(too_much, level)
    shares = counts / (level + gaps)
    return shares / shares.sum(-1, keepdim=True)
