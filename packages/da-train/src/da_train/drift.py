"""Whether a batch of images is still like those that a model was adapted to.

Each image is compared with the mean of its predicted class. If only the class shares have changed,
those differences cancel; a new look moves them all one way.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from scipy.stats import chi2, fisher_exact
from torch import Tensor

from da_backbones import Familiarity, unit_blocks
from da_backbones.profile import Profile
from da_train.risk import UNFAMILIAR_FROM
from da_train.solvers.spaces import class_means

FEWEST_IMAGES = 20
"""For a profile. A mean of fewer would say little, and too much about each."""
_FEWEST_A_CLASS = 5
_BY_CHANCE = 0.005
"""How often each test may raise a false alarm."""
_LEAST_SHIFT, _LEAST_SHARE = 0.2, 0.1
"""A large batch shows even a trifling change to be real, so a change must also be this large."""
_TINY = 1e-12


class Drift(NamedTuple):
    shift: float
    """How far the images have moved, beside an image's usual distance from its class's mean."""
    moved: bool
    unfamiliar_share: float
    more_unfamiliar: bool
    shares: Tensor
    shares_changed: bool

    @property
    def drifted(self) -> bool:
        return self.moved or self.more_unfamiliar


def fit_profile(
    familiarity: Familiarity, embeddings: Tensor, labels: Tensor, classes: int
) -> Profile | None:
    """`labels` are the model's own."""
    if len(labels) < FEWEST_IMAGES:
        return None
    rows, profile = _rows(familiarity, embeddings), Profile(classes, embeddings.shape[1])
    counts = profile.counts = labels.bincount(minlength=classes).float()
    common = counts >= _FEWEST_A_CLASS
    profile.means = class_means(rows, labels, classes).where(common[:, None], rows.mean(0))
    across_classes = _across_classes(profile)
    residuals = across_classes(rows - profile.means[labels])
    # A class's own mean lies closer to its images than to new ones.
    spreads = labels.bincount(residuals.square().sum(1), classes) / (counts - 1).clamp_min(1)
    overall = across_classes(rows - rows.mean(0)).square().sum(1).mean()
    profile.spreads = spreads.where(common, overall)
    scatter = residuals.T @ residuals
    profile.directions = (scatter.trace() ** 2 / (scatter.square().sum() + _TINY)).clamp_min(1)
    profile.unfamiliar = labels.bincount(
        (familiarity(embeddings) >= UNFAMILIAR_FROM).float(), classes
    )
    return profile


def drift_of(familiarity: Familiarity, embeddings: Tensor, labels: Tensor) -> Drift:
    profile, count = familiarity.profile, len(labels)
    assert profile is not None
    counts, known = labels.bincount(minlength=len(profile.counts)), int(profile.counts.sum())
    shares, usual_shares = counts / count, profile.counts / known
    step = (_rows(familiarity, embeddings) - profile.means[labels]).mean(0)
    squared = float(_across_classes(profile)(step).square().sum())
    # Both the batch's mean and the stored ones are of samples.
    stored_noise = shares.square() / profile.counts.clamp_min(1)
    noise = shares / count + stored_noise
    by_chance, freedom = float(noise @ profile.spreads) + _TINY, float(profile.directions)
    shift = (max(0.0, squared - by_chance) / (float(shares @ profile.spreads) + _TINY)) ** 0.5
    moved = chi2.sf(freedom * squared / by_chance, freedom) < _BY_CHANCE and shift > _LEAST_SHIFT

    # Some classes are unfamiliar more often, so the stored images are weighted to these shares.
    expected = float(shares @ (profile.unfamiliar / profile.counts.clamp_min(1)))
    worth = min(known, round(1 / float(stored_noise.sum())))
    now, then = int((familiarity(embeddings) >= UNFAMILIAR_FROM).sum()), round(expected * worth)
    more = fisher_exact([[now, count - now], [then, worth - then]], "greater").pvalue < _BY_CHANCE
    more &= now / count - expected > _LEAST_SHARE

    pooled = (counts + profile.counts) / (count + known)
    gap = ((shares - usual_shares).square() / pooled)[pooled > 0]
    changed = chi2.sf(float(gap.sum()) / (1 / count + 1 / known), len(gap) - 1) < _BY_CHANCE
    changed &= float((shares - usual_shares).abs().sum()) / 2 > _LEAST_SHARE
    return Drift(shift, bool(moved), now / count, bool(more), shares, bool(changed))


def _rows(familiarity: Familiarity, embeddings: Tensor) -> Tensor:
    return unit_blocks(embeddings, familiarity.blocks)


def _across_classes(profile: Profile) -> Callable[[Tensor], Tensor]:
    """Removes the directions that part the classes, along which new shares move the errors."""
    _, lengths, axes = torch.linalg.svd(profile.means - profile.means.mean(0), full_matrices=False)
    axes = axes[lengths > 1e-4][: axes.shape[1] // 2]
    return lambda rows: rows - rows @ axes.T @ axes
