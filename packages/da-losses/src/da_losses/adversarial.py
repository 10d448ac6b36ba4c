"""Losses on a discriminator's output. It gives one logit a sample, positive for the source."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from da_losses._checks import check_per_row
from da_losses._numerics import upcast
from da_losses.prototypical import share


def reverse_gradient(features: Tensor, weight: float | Tensor = 1.0) -> Tensor:
    """Finite `features` of any shape, unchanged, with their gradient multiplied by −weight."""
    constant = features.detach()
    return constant - weight * (features - constant)


def domain_loss(
    source_logits: Tensor,
    target_logits: Tensor,
    source_weights: Tensor | None = None,
    target_weights: Tensor | None = None,
) -> Tensor:
    """−(mean log σ(source) + mean log(1 − σ(target))) / 2, for logits [n] and [m].

    The domains count equally whatever their sizes, and chance gives log 2. Weights [n] and [m] make
    the means weighted and get no gradient; a domain whose weights are all zero adds nothing.
    """
    _check_vectors(source_logits=source_logits, target_logits=target_logits)
    check_per_row(source_logits, source_weights=source_weights)
    check_per_row(target_logits, target_weights=target_weights)
    source = _weighted_mean(logsigmoid(upcast(source_logits)), source_weights)
    target = _weighted_mean(logsigmoid(-upcast(target_logits)), target_weights)
    return (source + target) / -2


def domain_confusion_loss(logits: Tensor) -> Tensor:
    """−mean(log σ(x) + log(1 − σ(x))) / 2 for logits [n]: cross-entropy to a uniform domain label.

    Its least value is log 2, where the discriminator cannot tell.
    """
    _check_vectors(logits=logits)
    logits = upcast(logits)
    return (logsigmoid(logits) + logsigmoid(-logits)).mean() / -2


def fooling_loss(logits: Tensor) -> Tensor:
    """−mean log σ(x) for logits [n]: the inverted-label loss, least when all pass as the source.

    Unlike a reversed `domain_loss`, it keeps its gradient when the discriminator is sure.
    """
    _check_vectors(logits=logits)
    return -logsigmoid(upcast(logits)).mean()


def least_squares_loss(scores: Tensor, goal: float) -> Tensor:
    """mean (x − goal)² for scores [n]: a least-squares GAN's loss, with 1 for real, 0 for fake."""
    _check_vectors(scores=scores)
    return (upcast(scores) - goal).square().mean()


def _weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return values.mean()
    weights = weights.detach().to(values.dtype)
    return (values * share(weights, weights.sum())).sum()


def _check_vectors(**vectors: Tensor) -> None:
    for name, vector in vectors.items():
        if vector.ndim != 1 or vector.numel() == 0:
            raise ValueError(f"{name} must be a non-empty vector, got shape {list(vector.shape)}")
