"""Linear algebra on rows of features."""

import torch
from torch import Tensor

_TINY = 1e-10


def class_sums(rows: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    return rows.new_zeros(num_classes, rows.shape[1]).index_add_(0, labels, rows)


def class_means(rows: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """Zero for a class without rows."""
    counts = labels.bincount(minlength=num_classes).clamp_min(1)
    return class_sums(rows, labels, num_classes) / counts[:, None]


def second_moment(rows: Tensor) -> Tensor:
    return rows.T @ rows / len(rows)


def shrunk(covariance: Tensor, shrinkage: float) -> Tensor:
    """With a share of the total variance added in every direction, so that it can be inverted."""
    added = shrinkage * covariance.trace().clamp_min(0) + _TINY
    return covariance + added * torch.eye(len(covariance))


def whitening(covariance: Tensor, shrinkage: float) -> Tensor:
    """The symmetric matrix that damps the directions of most variance."""
    values, vectors = torch.linalg.eigh(shrunk(covariance, shrinkage))
    matrix: Tensor = vectors * values.clamp_min(_TINY).rsqrt() @ vectors.T
    return matrix


def leading_directions(moment: Tensor, count: int) -> Tensor:
    vectors: Tensor = torch.linalg.eigh(moment).eigenvectors
    return vectors[:, -count:]


def spread(scores: Tensor) -> Tensor:
    """The typical distance of a score from the mean of its row."""
    return scores.var(1, correction=0).mean().sqrt().clamp_min(_TINY)


def standardised(scores: Tensor) -> Tensor:
    """Scores of any classifier on one scale, so that they can be added."""
    return (scores - scores.mean(1, keepdim=True)) / spread(scores)
