"""Exact t-SNE (van der Maaten and Hinton, 2008), for a few hundred points.

At this size a layout takes less time than importing a library that makes one.
"""

import math

import torch
from torch import Tensor

_PERPLEXITY = 20.0
_PHASES = ((60, 8.0, 0.5), (190, 1.0, 0.8))
"""Iterations, exaggeration and momentum."""


def tsne(points: Tensor) -> Tensor:
    """A layout [n, 2] of `points` [n, d], centred and within the unit circle. Deterministic."""
    points = points.float().nan_to_num(0, 0, 0)
    points = _within_unit_circle(points)
    count = len(points)
    affinity = _affinities(points)
    layout, ones = _start(points), torch.ones(count, 1)
    kernel, force = torch.empty(count, count), torch.empty(count, count)
    for iterations, exaggeration, momentum in _PHASES:
        attraction = affinity * exaggeration
        velocity, gain = torch.zeros_like(layout), torch.ones_like(layout)
        for _ in range(iterations):
            # One product gives 1 + |a − b|² for every pair.
            squares = layout.square().sum(1, keepdim=True)
            left = torch.cat([layout, squares + 1, ones], 1)
            torch.mm(left, torch.cat([-2 * layout, ones, squares], 1).T, out=kernel)
            kernel.reciprocal_().fill_diagonal_(0)
            torch.sub(attraction, kernel, alpha=1 / float(kernel.sum()), out=force).mul_(kernel)
            gradient = force.sum(1, keepdim=True) * layout - (layout.T @ force).T
            gain = torch.where(gradient * velocity < 0, gain + 0.2, gain * 0.8).clamp_(min=0.01)
            step = count / exaggeration * gain * gradient
            velocity = (momentum * velocity - step).clamp_(-2, 2)
            layout = layout + velocity
    return _within_unit_circle(layout)


def turned_towards(layout: Tensor, reference: Tensor) -> Tensor:
    """Rotate or mirror `layout` to resemble `reference`. No distance changes."""
    left, _, right = torch.linalg.svd(layout.T @ reference)
    turned: Tensor = layout @ left @ right
    return turned


def _within_unit_circle(points: Tensor) -> Tensor:
    centred = points - points.mean(0)
    scaled: Tensor = centred / centred.norm(dim=1).max().clamp(min=1e-12)
    return scaled


def _affinities(points: Tensor) -> Tensor:
    count = len(points)
    perplexity = min(_PERPLEXITY, max(1.0, (count - 1) / 3))
    distances = torch.cdist(points, points).square_().fill_diagonal_(math.inf)
    nearest, neighbours = distances.topk(min(count - 1, int(3 * perplexity)), largest=False)
    nearest = nearest - nearest[:, :1]
    nearest /= nearest[:, -1:].clamp(min=1e-12)
    # Bisect the logarithm of each point's precision until its neighbours have that perplexity.
    log_precision = torch.full((count, 1), 4.0)
    for halving in range(12):
        weights = (-nearest * log_precision.exp()).clamp_(min=-30).softmax(1)
        excess = torch.special.entr(weights).sum(1, keepdim=True) - math.log(perplexity)
        log_precision += excess.sign() * 4 / 2**halving
    conditional = torch.zeros(count, count).scatter_(1, neighbours, weights)
    return (conditional + conditional.T) / (2 * count)


def _start(points: Tensor) -> Tensor:
    """The two main axes, by power iteration, with a jitter that parts equal points."""
    random = torch.Generator().manual_seed(0)
    layout = jitter = torch.randn(len(points), 2, generator=random)
    for _ in range(8):
        layout = torch.linalg.qr(points @ (points.T @ layout)).Q
    return 1e-3 * layout + 1e-6 * jitter
