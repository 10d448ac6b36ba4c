"""The target's class shares, which without labels can only be weighed between two readings.

If the shares are the source's, all that differs between the domains is their look. If the look
does not matter, a model of the source can count the classes. Each class keeps its source share
as far as the target bears it out, and the count divides the rest.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from da_train.solvers.constants import AlignConfig
from da_train.solvers.domains import Domains
from da_train.solvers.graph import Graph
from da_train.solvers.probe import ProbeConfig, Ridge
from da_train.solvers.reading import aligned_scores, read, with_names

_TINY = 1e-6


@dataclass(frozen=True)
class Estimate:
    shares: Tensor
    trust: float
    """The part of the source's shares that the target bears out."""
    aligned: Tensor
    """The source's labels for the target, if only the look differs."""
    counted: Tensor
    """The target's labels, if only the shares differ."""


def estimate_shares(domains: Domains, config: AlignConfig, seed: int) -> Estimate:
    source, target, same = domains.source.rows, domains.target.rows, domains.source_shares
    probe = Ridge.fit(source, domains.labels, len(same), ProbeConfig.ridge, torch.ones(len(source)))
    aligned = aligned_scores(domains, same, config)
    by_look = read(domains, aligned, same, config)
    votes = with_names(probe(target), domains, domains.source.mean)
    by_count = read(domains, votes, (config.sharpness * votes).softmax(1).mean(0), config, 1)

    # With wrong shares, the borders between classes run through clusters, and the score of an
    # absent class hardly varies. The source shows what to expect of both.
    counted = by_count.logits(config.sharpness).argmax(1)
    cut = _cut(domains.graph, by_look.logits(config.sharpness).argmax(1))
    coherence = (1 - cut) / max(1 - _source_cut(domains, probe, config, seed), _TINY)
    variation = (_variation(target, probe) + _TINY) / (_variation(source, probe) + _TINY)
    fit = coherence * variation.clamp_max(1).sqrt()
    lead = torch.tensor(_cut(domains.graph, counted) / cut)
    trust = _trust(fit, config) * _trust(lead, config)
    shares = trust * same + (1 - trust @ same) * by_count.shares
    return Estimate(normalize(shares, 1, 0), float(trust @ same), aligned.argmax(1), counted)


def _trust(fit: Tensor, config: AlignConfig) -> Tensor:
    return 1 / (1 + (config.doubt_below / fit.clamp_min(_TINY)) ** config.steepness)


def _cut(graph: Graph, labels: Tensor) -> float:
    """The share of links between different classes, over that share for shuffled labels."""
    members, one = one_hot(labels).float(), 1 / len(labels)
    kept, by_chance = (
        (graph.around(members) * members).sum(1).mean(),
        members.mean(0).square().sum(),
    )
    return float((1 - kept + one) / (1 - by_chance + one))


def _source_cut(domains: Domains, probe: Ridge, config: AlignConfig, seed: int) -> float:
    """On as many images as the target has, since fewer images have worse neighbours."""
    order = torch.randperm(len(domains.labels), generator=torch.Generator().manual_seed(seed))
    rows = domains.source.rows[order[: len(domains.target.rows)]]
    graph = Graph.of(domains.source.directions(rows), config.neighbours)
    return _cut(graph, graph.smoothed(probe(rows), config.pull).argmax(1))


def _variation(rows: Tensor, probe: Ridge) -> Tensor:
    """The variance of each class's score, beside that of the features."""
    return probe(rows).var(0, correction=0) / rows.var(0, correction=0).sum().clamp_min(_TINY)
