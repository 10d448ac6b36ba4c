"""A model's answers, without running its backbone on images whose features a run has cached."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, islice
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from da_adapt.read.caches import image_cache
from da_backbones import Classifier, ImageError, Precision, Route, weights_hash
from da_data import DataError, FeatureCache
from da_data.reading import file_digest

type Answers = Iterator[tuple[int, Tensor, float | None]]
type OnError = Callable[[int, ImageError], None]

_FEW = 4
"""Finding the cache takes a hash of the weights, which costs as much as a few images."""
_IMAGES_A_LOOKUP = 256


def assess(
    model: Classifier, images: Iterable[str | bytes], precision: Precision, on_error: OnError
) -> Answers:
    """As `Classifier.assess`. It adds nothing to the cache, which a stream could fill for ever."""
    images = iter(images)
    first = list(islice(images, _FEW + 1))
    images = chain(first, images)
    if len(first) <= _FEW or not (cache := _cache_of(model, precision)).path.is_file():
        yield from model.assess(images, precision, on_error)
        return
    for part in batched(enumerate(images), _IMAGES_A_LOOKUP):
        known = _features(cache, part)
        others = [(position, image) for position, image in part if position not in known]
        computed = _computed(model, others, precision, on_error)
        yield from heapq.merge(_recalled(model, known), computed, key=itemgetter(0))


def _cache_of(model: Classifier, precision: Precision) -> FeatureCache:
    encoder = model.encoder
    weights = weights_hash(encoder.features)
    return image_cache(encoder, weights, model.preprocessing, Route(encoder, precision).arithmetic)


def _features(
    cache: FeatureCache, images: Sequence[tuple[int, str | bytes]]
) -> dict[int, np.ndarray]:
    digests = {}
    for position, image in images:
        with suppress(OSError, ValueError):  # The decoder will say what is wrong with the file.
            digests[position] = file_digest(image)
    try:
        found = cache.get(list(digests.values()))
    except DataError:  # A prediction needs no cache.
        return {}
    return {position: found[digest] for position, digest in digests.items() if digest in found}


def _recalled(model: Classifier, features: dict[int, np.ndarray]) -> Answers:
    if features:
        rows = torch.from_numpy(np.stack(list(features.values())))
        yield from zip(features, *model.assess_features(rows), strict=True)


def _computed(
    model: Classifier,
    images: Sequence[tuple[int, str | bytes]],
    precision: Precision,
    on_error: OnError,
) -> Answers:
    contents = (image for _, image in images)
    found = model.assess(contents, precision, lambda at, error: on_error(images[at][0], error))
    return ((images[at][0], row, unfamiliar) for at, row, unfamiliar in found)
