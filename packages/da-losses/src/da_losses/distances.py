"""Pairwise distances, and the Gaussian kernel over them."""

import torch
from torch import Tensor

from da_losses._checks import check_matrices, check_positive
from da_losses._numerics import matmul, upcast

_SMALLEST_BANDWIDTH = 1e-12


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Squared Euclidean distances d[i, j] = ‖a[i] − b[j]‖², from [n, D] and [m, D] to [n, m].

    One matrix product, so memory is O(nm). Never negative.
    """
    check_matrices(a=a, b=b)
    a, b = upcast(a, b), upcast(b, a)
    # Far from the origin, ‖a‖² + ‖b‖² − 2ab would cancel away every significant digit.
    centre = a.detach().mean(0)
    a, b = a - centre, b - centre
    norms = a.square().sum(1, keepdim=True) + b.square().sum(1)
    return norms.sub(matmul(a, b.T), alpha=2).clamp_min(0)


def gaussian_kernel(points: Tensor, bandwidth: float | None = None) -> Tensor:
    """The kernel k(x, y) = Σ_j exp(−‖x − y‖² / (2^j · bandwidth)), j = −2..2, on all pairs.

    From [n, D] to [n, n]. The bandwidth defaults to the mean squared distance between two
    different rows, and carries no gradient. Identical rows give 5 everywhere.
    """
    return gaussians_of(squared_distances(points, points), bandwidth)


def gaussians_of(distances: Tensor, bandwidth: float | None) -> Tensor:
    """`gaussian_kernel`, given the squared distances [n, n]."""
    check_positive(bandwidth=bandwidth)
    # Apple's MPS has no kernel for `logspace`.
    rates = -torch.arange(-2, 3, dtype=distances.dtype, device=distances.device).exp2()
    if bandwidth is None:
        pairs = max(len(distances) * (len(distances) - 1), 1)
        rates = rates / (distances.detach().sum() / pairs).clamp_min(_SMALLEST_BANDWIDTH)
    else:
        rates = rates / bandwidth
    return (rates[:, None, None] * distances).exp().sum(0)
