"""Losses on labelled pairs across domains: d-SNE (Xu et al., 2019), CCSA (Motiian et al., 2017)."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from da_losses._checks import check_matrices, check_per_row
from da_losses._numerics import EXCLUDED_LOGIT, masked_mean, matmul, upcast
from da_losses.distances import squared_distances

# The search for hard pairs takes this many distances at a time on a CPU, to stay in its cache.
_SEARCH_BLOCK = 2**19


def dsne_loss(
    anchors: Tensor,
    anchor_labels: Tensor,
    candidates: Tensor,
    candidate_labels: Tensor,
    margin: float = 1.0,
) -> Tensor:
    """d-SNE's relaxation: max(0, largest same-class d − smallest other-class d + margin).

    d is the squared distance from an anchor [n, D] to a candidate [m, D]; labels are [n] and [m].
    The mean is over the anchors that have both kinds of candidate, and is zero when none has.
    """
    _check_pairs(anchors, anchor_labels, candidates, candidate_labels)
    anchors, candidates = upcast(anchors, candidates), upcast(candidates, anchors)
    hardest = _hardest_pairs(anchors.detach(), anchor_labels, candidates.detach(), candidate_labels)
    partners = candidates.index_select(0, hardest.flatten()).view(2, *anchors.shape)
    farthest, nearest = mse_loss(partners, anchors.expand_as(partners), reduction="none").sum(2)
    # A search with nothing to find returns a candidate of the wrong kind.
    first_is_same, second_is_same = candidate_labels.take(hardest) == anchor_labels
    return masked_mean((farthest - nearest).add_(margin).relu_(), first_is_same > second_is_same)


def dsne_likelihood_loss(
    anchors: Tensor, anchor_labels: Tensor, candidates: Tensor, candidate_labels: Tensor
) -> Tensor:
    """d-SNE's likelihood form: log(Σ_{other classes} e^−d / Σ_{same class} e^−d).

    Shapes and the mean are as in `dsne_loss`. It has no lower bound unless the embeddings are
    normalised.
    """
    _check_pairs(anchors, anchor_labels, candidates, candidate_labels)
    closeness = -squared_distances(anchors, candidates)
    same = anchor_labels[:, None] == candidate_labels
    to_same = torch.where(same, closeness, EXCLUDED_LOGIT).logsumexp(1)
    to_others = torch.where(same, EXCLUDED_LOGIT, closeness).logsumexp(1)
    return masked_mean(to_others - to_same, same.any(1) & ~same.all(1))


def ccsa_loss(
    source: Tensor,
    source_labels: Tensor,
    target: Tensor,
    target_labels: Tensor,
    margin: float = 1.0,
) -> Tensor:
    """Mean of r²/2 over same-class pairs + mean of max(0, margin − r)²/2 over the other pairs.

    r is the Euclidean distance between a source [n, D] and a target [m, D]; labels are [n] and
    [m]. Separate means keep the balance the same for any number of classes. A mean over no pair is
    zero, and a pair at distance zero has no gradient.
    """
    check_matrices(source=source, target=target)
    check_per_row(source, source_labels=source_labels)
    check_per_row(target, target_labels=target_labels)
    squared = squared_distances(source, target)
    same = source_labels[:, None] == target_labels
    # The square root's slope is infinite at zero.
    shortfall = (margin - squared.clamp_min(1e-12).sqrt()).relu()
    return (masked_mean(squared, same) + masked_mean(shortfall.square(), ~same)) / 2


def _check_pairs(
    anchors: Tensor, anchor_labels: Tensor, candidates: Tensor, candidate_labels: Tensor
) -> None:
    check_matrices(anchors=anchors, candidates=candidates)
    check_per_row(anchors, anchor_labels=anchor_labels)
    check_per_row(candidates, candidate_labels=candidate_labels)


def _hardest_pairs(
    anchors: Tensor, anchor_labels: Tensor, candidates: Tensor, candidate_labels: Tensor
) -> Tensor:
    """The index of each anchor's farthest same-class and nearest other-class candidate, [2, n]."""
    centre = candidates.mean(0)
    anchors, candidates = anchors - centre, candidates - centre
    half_norms = torch.linalg.vecdot(candidates, candidates).mul_(0.5)

    def search(block: Tensor, labels: Tensor) -> Tensor:
        # Ranks candidates as the distance does: the anchor's own norm is the same along a row.
        closeness = matmul(block, candidates.T).sub_(half_norms)
        same = labels[:, None] == candidate_labels
        farthest = torch.where(same, closeness, torch.inf).min(1).indices
        nearest = closeness.masked_fill_(same, -torch.inf).max(1).indices
        return torch.stack([farthest, nearest])

    rows = max(_SEARCH_BLOCK // len(candidates), 1)
    if rows >= len(anchors) or not anchors.is_cpu:
        return search(anchors, anchor_labels)
    blocks = zip(anchors.split(rows), anchor_labels.split(rows), strict=True)
    return torch.cat([search(*block) for block in blocks], 1)
