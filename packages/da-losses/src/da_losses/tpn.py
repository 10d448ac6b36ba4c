"""Transferrable Prototypical Networks (Pan et al., 2019). Equation numbers are the paper's."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from da_losses._checks import check_matrices, check_per_row, check_same_shape
from da_losses._numerics import EXCLUDED_LOGIT, masked_mean, matmul, upcast
from da_losses.distances import gaussian_kernel
from da_losses.prototypical import (
    Prototypes,
    averaging_weights,
    prototype_scores,
    prototypes,
    pseudo_labels,
    share,
)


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
    memory: tuple[Prototypes, Prototypes] | None = None,
) -> Tensor:
    """Eq. 5: the mean over classes of ‖μˢ − μᵗ‖² + ‖μˢ − μˢᵗ‖² + ‖μᵗ − μˢᵗ‖².

    Takes embeddings [n, D] and [m, D] with labels [n] and [m]. The prototypes μ lie in the
    embedding space ("linear"), or in that of `gaussian_kernel` over all n + m rows ("gaussian").
    Targets where `target_mask` [m] is false join no prototype. The mean is over the classes that
    both domains have, and is zero when there is none. `memory` is as in `tpn_loss`.
    """
    if kernel not in ("linear", "gaussian"):
        raise ValueError(f"kernel must be 'linear' or 'gaussian', got {kernel!r}")
    check_matrices(source=source, target=target)
    check_per_row(source, source_labels=source_labels)
    check_per_row(target, target_labels=target_labels, target_mask=target_mask)
    points = upcast(torch.cat([source, target]))
    source_weights, source_counts = averaging_weights(
        source_labels, num_classes, None, points.dtype
    )
    target_weights, target_counts = averaging_weights(
        target_labels, num_classes, target_mask, points.dtype
    )
    contrast = torch.cat([source_weights, -target_weights], 1)
    if kernel == "gaussian":
        gaps = (matmul(contrast, gaussian_kernel(points, bandwidth)) * contrast).sum(1)
    elif memory is None:
        # About the common mean, products are accurate.
        gaps = matmul(contrast, points - points.detach().mean(0)).square().sum(1)
    else:
        source, target = points.split([len(source), len(target)])
        of_source = _recall(prototypes(source, source_labels, num_classes), memory[0])
        of_target = _recall(prototypes(target, target_labels, num_classes, target_mask), memory[1])
        gaps = (of_source.means - of_target.means).square().sum(1)
        source_counts, target_counts = of_source.counts, of_target.counts
    # μˢᵗ = wμˢ + (1 − w)μᵗ, so the three terms sum to (1 + w² + (1 − w)²)·gap.
    w = share(source_counts, source_counts + target_counts)
    return masked_mean(
        gaps * (1 + w.square() + (1 - w).square()), torch.minimum(source_counts, target_counts) > 0
    )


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
    shared = (scores > EXCLUDED_LOGIT / 2).all(0)
    log_p = torch.where(shared, scores, EXCLUDED_LOGIT).log_softmax(2)
    # D(P, Q) = Σ (P − Q)(log P − log Q) / 2. Over the three pairs, that is a covariance.
    divergences = 1.5 * (log_p.exp() * (log_p - log_p.mean(0)).where(shared, 0)).sum((0, 2))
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
    check_matrices(source=source, target=target)
    check_per_row(source, source_labels=source_labels)
    sizes, points = [len(source), len(target)], upcast(torch.cat([source, target]))
    # About the common mean, prototypes keep their precision.
    centre = points.detach().mean(0)
    points = points - centre
    source, target = points.split(sizes)
    if memory is not None:
        check_matrices(source=source, memory=memory[0].means, target_memory=memory[1].means)
        first, second = (Prototypes(kept.means - centre, kept.counts) for kept in memory)
        memory = first, second

    of_source = _recall(prototypes(source, source_labels, num_classes), memory and memory[0])
    source_scores = prototype_scores(points, of_source, temperature)
    labelled, unlabelled = source_scores.split(sizes)
    supervised = cross_entropy(labelled, source_labels.long())

    labels, confident = pseudo_labels(unlabelled, threshold)
    general = class_level_loss(
        source,
        source_labels,
        target,
        labels,
        num_classes,
        kernel,
        target_mask=confident,
        memory=memory,
    )

    of_target = _recall(prototypes(target, labels, num_classes, confident), memory and memory[1])
    task = sample_level_loss(
        source_scores,
        prototype_scores(points, of_target, temperature),
        prototype_scores(points, of_source.merge(of_target), temperature),
        torch.cat([confident.new_ones(len(source)), confident]),
    )
    return TPNTerms(supervised, general, task, supervised + alpha * general + beta * task)


def _recall(batch: Prototypes, memory: Prototypes | None) -> Prototypes:
    if memory is None:
        return batch
    check_same_shape(batch_prototypes=batch.means, memory=memory.means)
    check_per_row(memory.means, memory_counts=memory.counts)
    return batch.merge(Prototypes(*(part.detach().to(batch.means.dtype) for part in memory)))
