"""Few-shot adversarial domain adaptation, FADA (Motiian et al., 2017).

Its discriminator sorts a pair, whose first member is a source, into one of four groups:
0 same class and domain, 1 same class only, 2 same domain only, 3 neither.
"""

import torch
from torch import Tensor

from da_losses._numerics import masked_mean, upcast


def pair_group_loss(
    within: Tensor, across: Tensor, source_labels: Tensor, target_labels: Tensor
) -> Tensor:
    """The discriminator's loss: −Σ_g (mean of log p_g over the pairs of group g) / 4.

    Takes logits for all source-source pairs [n, n, 4] and source-target pairs [n, m, 4], and labels
    [n] and [m]. No sample is paired with itself, and an empty group adds nothing.
    """
    within, same_within = _log_probabilities(within, source_labels, source_labels)
    across, same_across = _log_probabilities(across, source_labels, target_labels)
    distinct = ~torch.eye(len(within), dtype=torch.bool, device=within.device)
    return (
        masked_mean(within[..., 0], same_within & distinct)
        + masked_mean(across[..., 1], same_across)
        + masked_mean(within[..., 2], ~same_within)
        + masked_mean(across[..., 3], ~same_across)
    ) / -4


def pair_confusion_loss(across: Tensor, source_labels: Tensor, target_labels: Tensor) -> Tensor:
    """The encoder's loss: −(mean of log p_0 over group 1 + mean of log p_2 over group 3).

    Least when source-target pairs, with logits [n, m, 4], pass as source-source pairs of the same
    kind. An empty group adds nothing.
    """
    across, same = _log_probabilities(across, source_labels, target_labels)
    return -(masked_mean(across[..., 0], same) + masked_mean(across[..., 2], ~same))


def _log_probabilities(logits: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair's log-probabilities of the groups, and whether its members share a class."""
    if first.ndim != 1 or second.ndim != 1 or logits.shape != (len(first), len(second), 4):
        raise ValueError(
            "pair logits must have shape [n, m, 4] for labels [n] and [m], "
            f"got {list(logits.shape)} for {list(first.shape)} and {list(second.shape)}"
        )
    return upcast(logits).log_softmax(2), first[:, None] == second
