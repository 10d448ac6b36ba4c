"""Losses on how a batch of predictions spreads over classes and classifiers."""

from torch import Tensor

from da_losses._checks import check_matrices, check_positive, check_same_shape
from da_losses._numerics import upcast


def disagreement_loss(first_logits: Tensor, second_logits: Tensor) -> Tensor:
    """MCD's discrepancy: the mean of |softmax(first) − softmax(second)| over logits [n, C].

    Both get a gradient, which is zero where they agree exactly.
    """
    check_same_shape(first_logits=first_logits, second_logits=second_logits)
    return (upcast(first_logits).softmax(1) - upcast(second_logits).softmax(1)).abs().mean()


def class_balance_loss(logits: Tensor) -> Tensor:
    """−Σ_c (u log p̄_c + (1 − u) log(1 − p̄_c)), with u = 1/C and p̄ the mean softmax of [n, C].

    Least when the batch uses all classes equally. Each logarithm's argument is raised by 1e-6, so
    a class that is never or always predicted costs a finite amount.
    """
    check_matrices(logits=logits)
    usage = upcast(logits).softmax(1).mean(0)
    even = 1 / logits.shape[1]
    return -(even * (usage + 1e-6).log() + (1 - even) * (1 - usage + 1e-6).log()).sum()


def class_confusion_loss(logits: Tensor, temperature: float = 2.5) -> Tensor:
    """MCC: the mean over classes j of Σ_{k ≠ j} M_jk / Σ_k M_jk, with M = Pᵀ·diag(w)·P.

    P is softmax(logits / temperature) for finite logits [n, C], and w_i = 1 + e^−entropy(P_i),
    without gradient. A class that nothing predicts at all adds nothing.
    """
    check_matrices(logits=logits)
    check_positive(temperature=temperature)
    log_p = (upcast(logits) / temperature).log_softmax(1)
    p = log_p.exp()
    weighted = p * (1 + (p * log_p).detach().sum(1, keepdim=True).exp())
    # Rows of P sum to one, so the two sums over k need no C × C matrix.
    return ((weighted * (1 - p)).sum(0) / weighted.sum(0).clamp_min(1e-12)).mean()
