"""Targets as they come in practice, on which adaptation can do harm."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from da_data import Domain, sample
from tasks import Catalogue, Split

type Case = Callable[[Catalogue, int, Split], Split]


def long_tail(find: Catalogue, seed: int, split: Split) -> Split:
    """Class sizes fall geometrically, from the largest to a tenth of it."""
    classes = len(split.source.classes)
    return _with_shares(split, 0.1 ** (np.arange(classes) / (classes - 1)), seed)


def half_the_classes(find: Catalogue, seed: int, split: Split) -> Split:
    classes = len(split.source.classes)
    return _with_shares(split, (np.arange(classes) < classes / 2).astype(float), seed)


def unrelated_images(find: Catalogue, seed: int, split: Split) -> Split:
    """A fifth of the target comes from another benchmark."""
    assert split.target is not None
    others = find("A") if "pacs" in split.target.name else find("photo")
    count = min(len(others), len(split.target) // 4)
    parts = (sample(split.target, 4 * count, seed), sample(others, count, seed))
    images = [part.image(index) for part in parts for index in range(len(part))]
    return replace(split, target=Domain.of("mixed", images))


def fifty_images(find: Catalogue, seed: int, split: Split) -> Split:
    assert split.target is not None
    return replace(split, target=sample(split.target, 50, seed))


def same_domain(find: Catalogue, seed: int, split: Split) -> Split:
    """One half of the source is the target, and the test set."""
    order = np.random.default_rng(seed).permutation(len(split.source))
    source, target = map(split.source.select, np.array_split(order, 2))
    return Split(source, target, target)


CASES: dict[str, Case] = {
    "10:1 long tail": long_tail,
    "half the classes": half_the_classes,
    "20% unrelated": unrelated_images,
    "50 images": fifty_images,
    "same domain": same_domain,
}


def _with_shares(split: Split, shares: np.typing.NDArray[np.float64], seed: int) -> Split:
    """Thin the target and the test set alike, so that classes in a random order have `shares`."""
    assert split.target is not None
    shares = np.random.default_rng(seed).permutation(shares)

    def thin(domain: Domain) -> Domain:
        labels = domain.required_labels()
        typical = np.median(np.bincount(labels))
        members = (np.flatnonzero(labels == label) for label in range(len(shares)))
        kept = [rows[: int(np.ceil(s * typical))] for rows, s in zip(members, shares, strict=True)]
        return domain.select(np.concatenate(kept))

    return replace(split, target=thin(split.target), test=thin(split.test))
