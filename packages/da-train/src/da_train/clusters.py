"""Labelling a target by the clusters that a pretrained network's features already form."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from da_losses import prototypes as class_means

_SCALE = 20.0
"""From cosines to logits."""
_ROUNDS = 10
_ANCHOR = 0.7
"""The weight of a class's source prototype beside the centre of its target cluster."""
_FEW = 5
"""A cluster of this many images counts half."""
_PRIOR_POWER = 0.5
"""At 1, a class that starts small would starve."""
_NEIGHBOURS, _SMOOTHING = 10, 0.8
_SHRINKAGE = 3.0
"""Of the within-class covariance towards the identity."""
_SAME_DOMAIN, _NEW_DOMAIN = 1.1, 1.5
"""The range of `_remoteness` over which the clusters go from no weight to full weight."""
_ENOUGH_A_CLASS, _ENOUGH_SHOTS = 15, 10
_CLEARLY_BETTER = 0.25


class _Clusters(NamedTuple):
    offset: Tensor
    prototypes: Tensor
    bias: Tensor
    labels: Tensor
    """Soft, [n, classes]."""


class ClusterLabels(nn.Module):
    """Soft k-means on a sample of the target, started from and tied to the source's classes.

    It estimates the target's class shares, so classes may be rare or absent. `trust` is 0 when the
    target lies as near to the source as the source does to itself, where a trained head does
    better than clusters, and is low when the target is too small to have any or has many shots.
    `too_few`, from 0 to 1, is high when only its size is to blame.
    """

    trust: Tensor
    whitening: Tensor
    offset: Tensor
    prototypes: Tensor
    bias: Tensor
    sample: Tensor
    labels: Tensor

    def __init__(
        self,
        source: Tensor,
        source_labels: Tensor,
        target: Tensor,
        num_classes: int,
        shots: tuple[Tensor, Tensor] | None = None,
    ):
        super().__init__()
        source, target = normalize(source), normalize(target)
        remote = (_remoteness(source, target) - _SAME_DOMAIN) / (_NEW_DOMAIN - _SAME_DOMAIN)
        need, enough = remote.clamp(0, 1), min(1.0, len(target) / (_ENOUGH_A_CLASS * num_classes))
        known = torch.zeros(0, num_classes)
        if shots is not None:
            target = torch.cat([normalize(shots[0]), target])
            known = one_hot(shots[1], num_classes).float()
            need = need * (1 - known.sum(0) / _ENOUGH_SHOTS).relu().mean()
        trust = need * enough
        self.too_few = float(need) * min(1.0, 2 * (1 - enough))

        means = class_means(source, source_labels, num_classes).means
        whitening = _whitening(source - means[source_labels])
        means, target = means @ whitening, target @ whitening

        # A domain's own mean removes its style, but also its class when it has few. Try both.
        centred = _cluster(means, target, target.mean(0), known)
        plain = _cluster(means, target, means.mean(0), known)
        gain = _misfit(means, target, centred) - _misfit(means, target, plain)
        best = plain if gain > _CLEARLY_BETTER * means.var(0, correction=0).sum() else centred

        state = {"trust": trust, "whitening": whitening, **best._asdict()}
        for name, tensor in (state | {"sample": normalize(target - best.offset)}).items():
            self.register_buffer(name, tensor)

    def forward(self, embeddings: Tensor) -> Tensor:
        """Class probabilities. An image of the sample keeps what its neighbours added to them."""
        points = normalize(normalize(embeddings) @ self.whitening - self.offset)
        similarity, nearest = (points @ self.sample.T).max(1)
        by_prototype = (_SCALE * points @ self.prototypes.T + self.bias).softmax(1)
        return torch.where(similarity[:, None] > 0.98, self.labels[nearest], by_prototype)


def _remoteness(source: Tensor, target: Tensor) -> Tensor:
    """A target's distance to its nearest source, over a source's to the nearest other one."""

    def typical_distance(points: Tensor) -> Tensor:
        distances = 1 - points[:: max(1, len(points) // 512)] @ source.T
        # An image and its duplicates are not neighbours.
        return distances.masked_fill_(distances < 1e-4, 2).amin(1).median()

    return typical_distance(target) / typical_distance(source)


def _whitening(residuals: Tensor) -> Tensor:
    """A map that shrinks the directions in which images of one class vary."""
    scatter, identity = residuals.T @ residuals, torch.eye(residuals.shape[1])
    scatter = scatter / scatter.diagonal().mean().clamp_min(1e-12) + _SHRINKAGE * identity
    root: Tensor = torch.linalg.solve_triangular(
        torch.linalg.cholesky(scatter), identity, upper=False
    )
    return root.T


def _cluster(means: Tensor, target: Tensor, offset: Tensor, known: Tensor) -> _Clusters:
    """The first rows of `target` have the `known` labels."""
    points = normalize(target - offset)
    prototypes = anchors = normalize(means - means.mean(0))
    bias = torch.zeros(len(means))
    links = _mutual_neighbours(points, min(_NEIGHBOURS, len(points) // (2 * len(means))))
    for _ in range(_ROUNDS):
        own = (_SCALE * points @ prototypes.T + bias).softmax(1)
        own[: len(known)] = known
        labels = own
        for _ in range(2):
            labels = normalize(own.lerp(links @ labels, _SMOOTHING), p=1)
            labels[: len(known)] = known
        bias = _PRIOR_POWER * (labels.sum(0) + 1).log()
        members = normalize(labels.square(), p=1)
        sizes = members.sum(0)[:, None]
        centres = normalize(members.T @ points) * sizes / (sizes + _FEW)
        prototypes = normalize(_ANCHOR * anchors + centres)
    return _Clusters(offset, prototypes, bias, labels)


def _mutual_neighbours(points: Tensor, count: int) -> Tensor:
    """A sparse [n, n] matrix: 1 / count where each point is among the other's nearest."""
    nearest = (points @ points.T).fill_diagonal_(-2).topk(count).indices
    rows = torch.arange(len(points))[:, None].expand_as(nearest)
    mutual = (nearest[nearest] == rows[..., None]).any(2)
    pairs = torch.stack([rows[mutual], nearest[mutual]])
    weights = torch.ones(pairs.shape[1]) / count
    return torch.sparse_coo_tensor(pairs, weights, (len(points),) * 2, check_invariants=False)


def _misfit(means: Tensor, target: Tensor, clusters: _Clusters) -> Tensor:
    """The variance left when each target is explained as its class's mean plus one shift."""
    return (target - means[clusters.labels.argmax(1)]).var(0, correction=0).sum()
