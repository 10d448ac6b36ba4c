"""Class prototypes, the scores that they give, and pseudo-labels."""

from typing import NamedTuple

import torch
from torch import Tensor

from da_losses._checks import check_matrices, check_per_row, check_positive, check_same_shape
from da_losses._numerics import EXCLUDED_LOGIT, matmul, upcast
from da_losses.distances import squared_distances


class Prototypes(NamedTuple):
    """Each class's mean embedding [C, D], and the number of samples behind it [C].

    Counts are floats, so a running average can decay them. An absent class has a count of zero.
    """

    means: Tensor
    counts: Tensor

    @property
    def present(self) -> Tensor:
        """Which classes have any sample, [C]."""
        return self.counts > 0

    def merge(self, other: Prototypes) -> Prototypes:
        """The prototypes of both sets together: μ = (n₁μ₁ + n₂μ₂) / (n₁ + n₂)."""
        check_same_shape(means=self.means, other_means=other.means)
        mine, theirs = upcast(self.means, other.means), upcast(other.means, self.means)
        counts = upcast(self.counts, mine) + other.counts
        weight = share(other.counts, counts).to(mine.dtype)
        return Prototypes(torch.lerp(mine, theirs, weight[:, None]), counts)


class PseudoLabels(NamedTuple):
    """Each sample's most likely class [n], and whether to trust it [n]."""

    labels: Tensor
    confident: Tensor


def prototypes(
    embeddings: Tensor, labels: Tensor, num_classes: int, mask: Tensor | None = None
) -> Prototypes:
    """Class means μ_c = Σ_{i: y_i = c} x_i / n_c of embeddings [n, D] with labels [n].

    Rows where `mask` [n] is false, or whose label is not in 0..C−1, are left out. An absent class
    has a zero mean and a zero count.
    """
    check_matrices(embeddings=embeddings)
    check_per_row(embeddings, labels=labels, mask=mask)
    embeddings = upcast(embeddings)
    weights, counts = averaging_weights(labels, num_classes, mask, embeddings.dtype)
    return Prototypes(matmul(weights, embeddings), counts)


def prototype_scores(
    embeddings: Tensor, prototypes: Prototypes, temperature: float = 1.0
) -> Tensor:
    """Logits −‖x_i − μ_c‖² / temperature, from embeddings [n, D] to [n, C].

    An absent class scores −1e30: its probability is zero, and a softmax stays finite.
    """
    check_matrices(embeddings=embeddings, prototypes=prototypes.means)
    check_per_row(prototypes.means, counts=prototypes.counts)
    check_positive(temperature=temperature)
    scores = squared_distances(embeddings, prototypes.means) / -temperature
    return torch.where(prototypes.present, scores, EXCLUDED_LOGIT)


def pseudo_labels(logits: Tensor, threshold: float = 0.6) -> PseudoLabels:
    """The arg max of logits [n, C], and whether its probability is strictly above `threshold`."""
    check_matrices(logits=logits)
    confidence, labels = upcast(logits.detach()).softmax(1).max(1)
    return PseudoLabels(labels, confidence > threshold)


def averaging_weights(
    labels: Tensor, num_classes: int, mask: Tensor | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The [C, n] matrix whose product with n rows gives their class means, and the class sizes."""
    check_positive(num_classes=num_classes)
    members = labels == torch.arange(num_classes, device=labels.device)[:, None]
    if mask is not None:
        members = members.logical_and(mask)
    counts = members.sum(1, dtype=dtype)
    return members / counts.clamp_min(1)[:, None], counts


def share(part: Tensor, whole: Tensor) -> Tensor:
    """The ratio of two counts, and zero where both are zero."""
    return part / whole.clamp_min(torch.finfo(whole.dtype).tiny)
