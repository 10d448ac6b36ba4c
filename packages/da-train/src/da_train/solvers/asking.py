"""Which images to label, so that a model learns most."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

_POOL, _NOISE = 2048, 0.3


def to_ask(
    embeddings: Tensor, probabilities: Tensor, asked: Sequence[int], count: int, seed: int = 0
) -> list[int]:
    """Up to `count` new images, each the one whose label would settle most of the others' doubt.

    An image's error is taken to be a linear function of its direction, so a label tells about the
    images that are like it, and a second one near it tells little.
    """
    order = torch.randperm(len(embeddings), generator=torch.Generator().manual_seed(seed))
    known = torch.tensor(asked, dtype=torch.long)
    pool = order[~torch.isin(order, known)][:_POOL]
    rows, told = normalize(embeddings[pool].float()), normalize(embeddings[known].float())
    first, second = probabilities[pool].topk(2).values.T
    doubt = 1 - first + second + 1e-6

    # What is still unknown of the errors, as their covariance.
    unknown = rows @ torch.linalg.solve(told.T @ told / _NOISE + torch.eye(rows.shape[1]), rows.T)
    chosen: list[int] = []
    for _ in range(min(count, len(pool))):
        gains = doubt @ unknown.square() / (unknown.diagonal() + _NOISE)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        unknown = unknown - unknown[best].outer(unknown[best]) / (unknown[best, best] + _NOISE)
    return pool[chosen].tolist()
