"""Distances between the two domains' distributions of features."""

from collections.abc import Sequence

import torch
from torch import Tensor

from da_losses._checks import check_matrices, check_same_rows
from da_losses._numerics import matmul, upcast
from da_losses.distances import gaussian_kernel, gaussians_of


def mmd_loss(source: Tensor, target: Tensor, bandwidth: float | None = None) -> Tensor:
    """Squared maximum mean discrepancy: mean k(s, s′) + mean k(t, t′) − 2·mean k(s, t).

    Takes features [n, D] and [m, D]; k is `gaussian_kernel` over all n + m rows. The means include
    each row's pair with itself, so equal batches give zero and one row a domain is enough.
    """
    check_matrices(source=source, target=target)
    return _squared_mmd(gaussian_kernel(torch.cat([source, target]), bandwidth), len(source))


def joint_mmd_loss(
    source_layers: Sequence[Tensor], target_layers: Sequence[Tensor], bandwidth: float | None = None
) -> Tensor:
    """JAN's loss: `mmd_loss` under the product Π_l k_l of one kernel a layer.

    Layer l has activations [n, D_l] and [m, D_l], and by default its own bandwidth.
    """
    layers = _joined(source_layers, target_layers)
    kernel = gaussian_kernel(layers[0], bandwidth)
    for layer in layers[1:]:
        kernel = kernel * gaussian_kernel(layer, bandwidth)
    return _squared_mmd(kernel, len(source_layers[0]))


def tensor_mmd_loss(
    source_layers: Sequence[Tensor], target_layers: Sequence[Tensor], bandwidth: float | None = None
) -> Tensor:
    """RTN's loss: `mmd_loss` on each sample's outer product ⊗_l x_l of its layers.

    Shapes are as in `joint_mmd_loss`. The products are never built, as ⟨a ⊗ b, c ⊗ d⟩ is
    ⟨a, c⟩⟨b, d⟩. They cannot be centred either, so layers should lie around the origin.
    """
    layers = [upcast(layer) for layer in _joined(source_layers, target_layers)]
    inner = matmul(layers[0], layers[0].T)
    for layer in layers[1:]:
        inner = inner * matmul(layer, layer.T)
    norms = inner.diagonal()
    distances = (norms[:, None] + norms).sub(inner, alpha=2).clamp_min(0)
    return _squared_mmd(gaussians_of(distances, bandwidth), len(source_layers[0]))


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """Deep CORAL: ‖cov(source) − cov(target)‖²_F / 4D², for features [n, D] and [m, D].

    Covariances divide by the number of rows less one. That of a single row is zero.
    """
    check_matrices(source=source, target=target)
    gap = _covariance(upcast(source, target)) - _covariance(upcast(target, source))
    return gap.square().mean() / 4


def _covariance(features: Tensor) -> Tensor:
    centred = features - features.mean(0)
    return matmul(centred.T, centred) / max(len(features) - 1, 1)


def _squared_mmd(kernel: Tensor, sources: int) -> Tensor:
    targets = len(kernel) - sources
    contrast = torch.cat(
        [kernel.new_full((sources,), 1 / sources), kernel.new_full((targets,), -1 / targets)]
    )
    return (matmul(kernel, contrast) * contrast).sum()


def _joined(source_layers: Sequence[Tensor], target_layers: Sequence[Tensor]) -> list[Tensor]:
    if not source_layers or len(source_layers) != len(target_layers):
        raise ValueError(
            "both domains must have the same number of layers, at least one, "
            f"got {len(source_layers)} and {len(target_layers)}"
        )
    joined = []
    for source, target in zip(source_layers, target_layers, strict=True):
        check_matrices(source=source, target=target)
        check_same_rows(first_source_layer=source_layers[0], source_layer=source)
        check_same_rows(first_target_layer=target_layers[0], target_layer=target)
        joined.append(torch.cat([source, target]))
    return joined
