"""Which predictions can go unreviewed, if their error rate must stay under a limit.

This is Learn then Test (Angelopoulos et al. 2021). Ever larger sets of the most trusted images are
tested in a fixed order, until one fails, so the many tests cost no more confidence than one.
"""

import math
from typing import NamedTuple

import torch
from scipy.special import betaincinv
from torch import Tensor

CONFIDENCE = 0.9
UNFAMILIAR_FROM = 0.5
_FIRST_SHARE = 0.25
"""With many labels the tests start further on, where one unlucky error does not end them."""


class Checked(NamedTuple):
    """Labelled images that did not teach the model."""

    trust: Tensor
    """Higher for an image that is likelier to be right. Zero never passes."""
    wrong: Tensor
    weights: Tensor
    """How many images each stands for."""


def trust(confidence: Tensor, unfamiliar: Tensor | None) -> Tensor:
    """An image's confidence, or zero if it is unfamiliar: junk can be given any confidence."""
    return confidence if unfamiliar is None else confidence * (unfamiliar < UNFAMILIAR_FROM)


def least_trust(checked: Checked, max_error: float) -> float | None:
    """The trust from which images pass, or `None` if the labels vouch for no set of images."""
    levels, rate, labels = _sets(checked)
    # The start depends on no label.
    ready = (labels >= fewest_labels(max_error)) & (labels >= _FIRST_SHARE * len(checked.trust))
    if not ready.any():
        return None
    start = int(ready.int().argmax())
    passes = _upper_bound(rate, labels)[start:] <= max_error
    passed = int(passes.int().cumprod(0).sum())
    return float(levels[start + passed - 1]) if passed else None


def fewest_labels(max_error: float) -> int:
    """How many labels it takes if all are on trusted images, and none shows an error."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - max_error))


def labels_needed(checked: Checked, max_error: float) -> int | None:
    """About how many labels in all would let images pass, if they go on like these.

    `None` if even the most trusted images are wrong too often.
    """
    _, rate, labels = _sets(checked)
    telling = labels >= _FIRST_SHARE * len(checked.trust)
    for factor in torch.logspace(0.1, 3, 59).tolist():
        # With half an error more, as labels that showed none so far will not stay so.
        expected = rate + 0.5 / (factor * labels)
        if (telling & (_upper_bound(expected.clamp(max=1), factor * labels) <= max_error)).any():
            return math.ceil(float(factor) * len(checked.trust) / 10) * 10
    return None


def _sets(checked: Checked) -> tuple[Tensor, Tensor, Tensor]:
    """For each threshold, falling: itself, and the error rate and Kish's count of labels above."""
    order = checked.trust.argsort(descending=True)
    levels, wrong, weights = (column[order].double() for column in checked)
    last_of_equals = levels > torch.cat([levels[1:], levels.new_zeros(1)])
    rate = (weights * wrong).cumsum(0) / weights.cumsum(0)
    labels = weights.cumsum(0) ** 2 / weights.square().cumsum(0) + 1e-9
    return levels[last_of_equals], rate[last_of_equals], labels[last_of_equals]


def _upper_bound(rate: Tensor, labels: Tensor) -> Tensor:
    """Clopper and Pearson's, for counts that need not be whole."""
    errors = (rate * labels).numpy()
    return torch.from_numpy(betaincinv(errors + 1, labels.numpy() - errors, CONFIDENCE)).nan_to_num(
        1.0
    )
