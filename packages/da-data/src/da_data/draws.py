"""Seeded subsets of a domain."""

import numpy as np

from da_data.domain import Domain


def sample(domain: Domain, count: int, seed: int) -> Domain:
    """`count` images, drawn without looking at labels."""
    order = np.random.default_rng(seed).permutation(len(domain))
    return domain.select(np.sort(order[:count]))


def draw_shots(domain: Domain, shots: int, seed: int) -> Domain:
    """Up to `shots` images of each class. With one seed, a larger draw contains a smaller one."""
    order = np.random.default_rng(seed).permutation(len(domain))
    labels = domain.required_labels()[order]
    by_class = np.argsort(labels, kind="stable")
    place_in_class = np.arange(len(order)) - np.searchsorted(labels[by_class], labels[by_class])
    return domain.select(np.sort(order[by_class[place_in_class < shots]]))


def shared_images(domain: Domain, other: Domain) -> list[int]:
    """The indices of the files of `domain` that `other` holds too. Both must be fingerprinted."""
    theirs = set(other.digests)
    return [index for index, digest in enumerate(domain.digests) if digest in theirs]
