"""From scores to probabilities that are right as often as they say."""

import math
from collections.abc import Callable

from torch import Tensor


def likeliest_scale(scores: Tensor, labels: Tensor) -> float:
    """The factor on the scores under which the labels are likeliest.

    By Laplace's rule of succession, each label is doubted a little. So the factor is finite even
    if no score is wrong, and few labels cannot prove certainty.
    """
    doubt = 1 / (len(labels) + 2)
    wanted = (1 - doubt) * scores.gather(1, labels[:, None]).mean() + doubt * scores.mean()
    # The likelihood peaks where the expected score is the labels' own.
    return _least(lambda scale: ((scale * scores).softmax(1) * scores).sum(1).mean() >= wanted)


def scale_for_confidence(logits: Tensor, confidence: float) -> float:
    """The factor on the logits under which the likeliest classes have this mean probability."""
    return _least(lambda scale: (scale * logits).softmax(1).amax(1).mean() >= confidence)


def _least(suffices: Callable[[float], Tensor]) -> float:
    low, high = 1e-3, 1e4
    for _ in range(16):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
