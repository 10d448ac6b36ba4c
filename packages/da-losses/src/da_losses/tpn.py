"""Transferrable Prototypical Networks (Pan et al., 2019). Equation numbers are the paper's."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from da_losses._checks import check_matrices, check_per_row, check_positive, check_same_shape
from da_losses._numerics import EXCLUDED_LOGIT, masked_mean, matmul, upcast
from da_losses.distances import gaussian_kernel
from da_losses.prototypical import Prototypes, averaging_weights, pseudo_labels, share


class TPNTerms(NamedTuple):
    """Eq. 3, Eq. 5 and Eq. 7 unweighted, and total = source + α·general + β·task."""

    source: Tensor
    general: Tensor
    task: Tensor
    total: Tensor


def class_level_loss(
    source: Tensor,
    source_labels: Tensor,
    target: Tensor,
    target_labels: Tensor,
    num_classes: int,
    kernel: str = "linear",
    *,
    target_mask: Tensor | None = None,
    bandwidth: float | None = None,
) -> Tensor:
    """Eq. 5: the mean over classes of ‖μˢ − μᵗ‖² + ‖μˢ − μˢᵗ‖² + ‖μᵗ − μˢᵗ‖².

    Takes embeddings [n, D] and [m, D] with labels [n] and [m]. The prototypes μ lie in the
    embedding space ("linear"), or in that of `gaussian_kernel` over all n + m rows ("gaussian").
    Targets where `target_mask` [m] is false join no prototype. The mean is over the classes that
    both domains have, and is zero when there is none.
    """
    _check_kernel(kernel)
    check_matrices(source=source, target=target)
    check_per_row(source, source_labels=source_labels)
    check_per_row(target, target_labels=target_labels, target_mask=target_mask)
    points, _ = _centred(source, target)
    source_weights, source_counts = averaging_weights(
        source_labels, num_classes, None, points.dtype
    )
    target_weights, target_counts = averaging_weights(
        target_labels, num_classes, target_mask, points.dtype
    )
    contrast = torch.cat([source_weights, -target_weights], 1)
    if kernel == "linear":
        gaps = matmul(contrast, points).square().sum(1)
    else:
        gaps = _gaussian_gaps(contrast, points, bandwidth)
    return _class_level(gaps, source_counts, target_counts)


def sample_level_loss(
    source_scores: Tensor,
    target_scores: Tensor,
    combined_scores: Tensor,
    mask: Tensor | None = None,
) -> Tensor:
    """Eq. 7: the mean over samples of D(Pˢ, Pᵗ) + D(Pˢ, Pˢᵗ) + D(Pᵗ, Pˢᵗ).

    D(P, Q) = (KL(P‖Q) + KL(Q‖P)) / 2. Takes the logits [n, C] that the three sets of prototypes
    give the same samples. A class that `prototype_scores` marks absent in any of them leaves all
    three softmaxes. The mean is over the rows where `mask` [n] holds, and is zero with no such row
    or fewer than two classes.
    """
    check_same_shape(
        source_scores=source_scores, target_scores=target_scores, combined_scores=combined_scores
    )
    check_per_row(source_scores, mask=mask)
    scores = upcast(torch.stack([source_scores, target_scores, combined_scores]))
    # Half the marker, since a cast to another precision may have rounded it.
    divergences = _divergences(scores, shared=(scores > EXCLUDED_LOGIT / 2).all(0))
    return divergences.mean() if mask is None else masked_mean(divergences, mask.bool())


def tpn_loss(
    source: Tensor,
    source_labels: Tensor,
    target: Tensor,
    num_classes: int,
    kernel: str = "linear",
    *,
    threshold: float = 0.6,
    temperature: float = 1.0,
    alpha: float = 1.0,
    beta: float = 1.0,
    memory: tuple[Prototypes, Prototypes] | None = None,
) -> TPNTerms:
    """Eq. 8: source cross-entropy + α·`class_level_loss` + β·`sample_level_loss`.

    Takes source embeddings [n, D] with labels [n], and unlabelled target embeddings [m, D]. Scores
    are −‖x − μ‖² / temperature. A target takes the class of its nearest source prototype if that
    has a probability above `threshold`, and is otherwise left out of the prototypes and of Eq. 7.
    A class that either domain lacks is left out of Eq. 5 and Eq. 7, so both are zero when no
    target is confident.

    `memory` holds running (source, target) prototypes, for more classes than fit a batch. They are
    merged into the batch's by count, without gradient. Only the Gaussian Eq. 5 ignores them, as it
    needs the samples themselves.
    """
    _check_kernel(kernel)
    check_matrices(source=source, target=target)
    check_per_row(source, source_labels=source_labels)
    check_positive(temperature=temperature)
    sizes = [len(source), len(target)]
    points, centre = _centred(source, target)
    source, target = points.split(sizes)

    source_weights, source_counts = averaging_weights(
        source_labels, num_classes, None, points.dtype
    )
    of_source = Prototypes(matmul(source_weights, source), source_counts)
    if memory is not None:
        of_source = _remember(of_source, memory[0], centre)
    source_scores = _relative_scores(points, of_source.means, temperature)
    source_scores = torch.where(of_source.present, source_scores, EXCLUDED_LOGIT)
    labelled, unlabelled = source_scores.split(sizes)
    supervised = cross_entropy(labelled, source_labels.long())

    labels, confident = pseudo_labels(unlabelled, threshold)
    target_weights, target_counts = averaging_weights(labels, num_classes, confident, points.dtype)
    of_target = Prototypes(matmul(target_weights, target), target_counts)
    if memory is not None:
        of_target = _remember(of_target, memory[1], centre)

    if kernel == "linear":
        gaps = (of_source.means - of_target.means).square().sum(1)
        general = _class_level(gaps, of_source.counts, of_target.counts)
    else:
        gaps = _gaussian_gaps(torch.cat([source_weights, -target_weights], 1), points, None)
        general = _class_level(gaps, source_counts, target_counts)

    other_means = torch.stack([of_target.means, of_source.merge(of_target).means])
    scores = torch.cat([source_scores[None], _relative_scores(points, other_means, temperature)])
    divergences = _divergences(scores, shared=of_source.present & of_target.present)
    task = masked_mean(divergences, torch.cat([confident.new_ones(len(source)), confident]))

    total = supervised.add(general, alpha=alpha).add(task, alpha=beta)
    return TPNTerms(supervised, general, task, total)


def _check_kernel(kernel: str) -> None:
    if kernel not in ("linear", "gaussian"):
        raise ValueError(f"kernel must be 'linear' or 'gaussian', got {kernel!r}")


def _centred(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Both domains' rows about their common mean, where products are accurate, and that mean."""
    points = upcast(torch.cat([source, target]))
    centre = points.detach().mean(0)
    return points - centre, centre


def _remember(batch: Prototypes, memory: Prototypes, centre: Tensor) -> Prototypes:
    check_same_shape(batch_prototypes=batch.means, memory=memory.means)
    check_per_row(memory.means, memory_counts=memory.counts)
    means, counts = memory.means.detach().to(centre.dtype), memory.counts.detach().to(centre.dtype)
    return batch.merge(Prototypes(means - centre, counts))


def _relative_scores(points: Tensor, means: Tensor, temperature: float) -> Tensor:
    """`prototype_scores` for means [..., C, D] but for each row's ‖x‖², which a softmax ignores."""
    scaled = means.mT * (2 / temperature)
    norms = means.square().sum(-1).unsqueeze(-2)
    return matmul(points, scaled).sub(norms, alpha=1 / temperature)


def _gaussian_gaps(contrast: Tensor, points: Tensor, bandwidth: float | None) -> Tensor:
    """‖Σ_i contrast[c, i]·φ(points[i])‖² for each class c, with φ the kernel's feature map."""
    return (matmul(contrast, gaussian_kernel(points, bandwidth)) * contrast).sum(1)


def _class_level(gaps: Tensor, source_counts: Tensor, target_counts: Tensor) -> Tensor:
    # μˢᵗ = wμˢ + (1 − w)μᵗ, so the three terms sum to (1 + w² + (1 − w)²)·gap = 2(1 − mix)·gap.
    w = share(source_counts, source_counts + target_counts)
    mix = w * (1 - w)
    return masked_mean(gaps * (2 - 2 * mix), torch.minimum(source_counts, target_counts) > 0)


def _divergences(scores: Tensor, shared: Tensor) -> Tensor:
    """Each sample's three symmetric divergences summed, from scores [3, n, C] to [n]."""
    log_p = torch.where(shared, scores, EXCLUDED_LOGIT).log_softmax(2)
    # D(P, Q) = Σ (P − Q)(log P − log Q) / 2. Over the three pairs, that is a covariance.
    return 1.5 * (log_p.exp() * (log_p - log_p.mean(0)).where(shared, 0)).sum((0, 2))
