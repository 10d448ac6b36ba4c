"""Losses on labelled pairs across domains: d-SNE (Xu et al., 2019), CCSA (Motiian et al., 2017)."""

import torch
from torch import Tensor

from da_losses._checks import check_matrices, check_per_row
from da_losses._numerics import EXCLUDED_LOGIT, masked_mean, upcast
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
    hardest, found = _hardest_pairs(
        anchors.detach(), anchor_labels, candidates.detach(), candidate_labels
    )
    gaps = candidates.index_select(0, hardest.flatten()).view(2, *anchors.shape) - anchors
    farthest, nearest = (gaps * gaps).sum(2)
    hinges: Tensor = (farthest - nearest).add_(margin).relu_()
    return hinges.mul(found / found.sum().clamp_min_(1)).sum()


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
) -> tuple[Tensor, Tensor]:
    """The index of each anchor's farthest same-class and nearest other-class candidate, [2, n],
    and 1 where it has both, [n]."""
    centre = candidates.mean(0)
    anchors, candidates = anchors - centre, candidates - centre
    norms = (candidates * candidates).sum(1)

    def search(block: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        # Ranks candidates as the distance does: the anchor's own norm is the same along a row.
        # Autocast leaves a product with `out` in full precision.
        ranks = norms.new_empty(len(block), len(norms))
        torch.addmm(norms, block, candidates.T, alpha=-2, out=ranks)
        same = labels.unsqueeze(1) == candidate_labels
        largest, farthest = torch.where(same, ranks, -torch.inf).max(1)
        least, nearest = ranks.masked_fill_(same, torch.inf).min(1)
        return torch.stack([farthest, nearest]), largest.sub_(least).gt_(-torch.inf)

    rows = max(_SEARCH_BLOCK // len(candidates), 1)
    if rows >= len(anchors) or not anchors.is_cpu:
        return search(anchors, anchor_labels)
    pairs, found = zip(*map(search, anchors.split(rows), anchor_labels.split(rows)), strict=True)
    return torch.cat(pairs, 1), torch.cat(found)
