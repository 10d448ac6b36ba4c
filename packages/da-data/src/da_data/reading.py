"""Passes over every file of a domain. A file that cannot be read is skipped and named."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from da_data.domain import Domain

type Decoder = Callable[[str | bytes], NDArray[np.uint8]]
"""From a path or a file's contents to [height, width, channels]; raises ValueError if it can't."""

# Under this size, Python's share of the work outweighs Pillow's, and threads only get in the way.
_THREADS_FROM_BYTES = 8_000
_PIECE, _WINDOW = 4, 512


def workers() -> int:
    return max(2, min(16, torch.get_num_threads()))


def read_each[T](
    domain: Domain, read: Callable[[str | bytes], T], indices: Sequence[int] | None = None
) -> Iterator[T | ValueError | OSError]:
    """`read` of each image in order, or the error that it raised. Memory stays bounded."""
    chosen = range(len(domain)) if indices is None else indices

    def attempt(index: int) -> T | ValueError | OSError:
        try:
            return read(domain.image(index))
        except (ValueError, OSError) as error:
            return error.with_traceback(None)

    if not _has_large_files(domain):
        yield from map(attempt, chosen)
        return
    with ThreadPoolExecutor(workers()) as threads:
        for start in range(0, len(chosen), _WINDOW):
            window = chosen[start : start + _WINDOW]
            pieces = [window[i : i + _PIECE] for i in range(0, len(window), _PIECE)]
            yield from chain.from_iterable(threads.map(lambda p: list(map(attempt, p)), pieces))


def readable(
    domain: Domain, check: Callable[[str | bytes], object], indices: Sequence[int] | None = None
) -> Domain:
    """Leave out the images, among `indices` if given, for which `check` raises."""
    chosen = range(len(domain)) if indices is None else indices
    outcomes = zip(chosen, read_each(domain, check, chosen), strict=True)
    return domain.skip({i: domain.reason(i, e) for i, e in outcomes if isinstance(e, Exception)})


def fingerprinted(domain: Domain) -> Domain:
    """Hash every file, and order the images by hash.

    The order then says nothing of names or folders, so a target's labels cannot reach training
    through it.
    """
    if not domain.digests:
        outcomes = list(read_each(domain, file_digest))
        lost = {i: domain.reason(i, e) for i, e in enumerate(outcomes) if isinstance(e, Exception)}
        digests = tuple(outcome for outcome in outcomes if isinstance(outcome, bytes))
        domain = replace(domain.skip(lost), digests=digests)
    labels = [0] * len(domain) if domain.labels is None else domain.labels.tolist()
    keys = list(zip(domain.digests, labels, strict=True))
    return domain.select(sorted(range(len(keys)), key=keys.__getitem__))


def decode_all(domain: Domain, decode: Decoder) -> tuple[Domain, torch.Tensor]:
    """The readable images, and their pixels as uint8 [n, channels, height, width]."""
    pixels = np.empty(0, np.uint8)
    lost: dict[int, str] = {}
    for index, outcome in enumerate(read_each(domain, decode)):
        if isinstance(outcome, Exception):
            lost[index] = domain.reason(index, outcome)
            continue
        if pixels.size == 0:
            pixels = np.empty((len(domain), *outcome.shape), np.uint8)
        pixels[index - len(lost)] = outcome
    domain = domain.skip(lost)
    return domain, torch.from_numpy(pixels[: len(domain)]).permute(0, 3, 1, 2)


def file_digest(image: str | bytes) -> bytes:
    if isinstance(image, bytes):
        return hashlib.sha256(image).digest()[:16]
    digest = hashlib.sha256()
    with open(image, "rb", buffering=0) as file:  # noqa: PTH123 - Path doubles the cost.
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.digest()[:16]


def _has_large_files(domain: Domain) -> bool:
    sizes = [0]
    for index in range(0, len(domain), max(1, len(domain) // 8)):
        image = domain.image(index)
        if isinstance(image, bytes):
            sizes.append(len(image))
        elif Path(image).is_file():
            sizes.append(Path(image).stat().st_size)
    return sum(sizes) / len(sizes) > _THREADS_FROM_BYTES
