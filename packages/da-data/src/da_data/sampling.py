"""Which images make up a step's batch: a function of the seed and the step alone."""

from functools import lru_cache

import numpy as np

from da_data.domain import Indices

_CLASSES, _SOURCE, _SHOTS, _TARGET = range(4)


class ByClass:
    """Draws images of given classes, without a list of pairs."""

    def __init__(self, labels: Indices, num_classes: int):
        self.order = np.argsort(labels, kind="stable")
        self.counts = np.bincount(labels, minlength=num_classes)
        self.starts = self.counts.cumsum() - self.counts

    def draw(self, classes: Indices, size: int, random: np.random.Generator) -> Indices:
        """`size` images, dealt round `classes` so that their counts differ by one at most."""
        dealt = np.resize(classes, size)
        indices: Indices = self.order[self.starts[dealt] + random.integers(self.counts[dealt])]
        return indices


class Sampler:
    """Class-balanced source and shots, and a target that is walked through in shuffled epochs.

    With more classes than fit, a batch holds a subset with two images each. The shots use the same
    subset, so that each has partners of its own class and of others.
    """

    def __init__(
        self,
        source_labels: Indices,
        shot_labels: Indices | None,
        target_size: int,
        batch_size: int,
        seed: int,
    ):
        self.num_classes = int(source_labels.max()) + 1
        self.by_source = ByClass(source_labels, self.num_classes)
        self.by_shot = None if shot_labels is None else ByClass(shot_labels, self.num_classes)
        self.target_size, self.batch_size, self.seed = target_size, batch_size, seed
        self._classes = lru_cache(maxsize=1)(self._draw_classes)

    def source(self, step: int) -> Indices:
        return self.by_source.draw(
            self._classes(step), self.batch_size, self._random(step, _SOURCE)
        )

    def shots(self, step: int) -> Indices:
        assert self.by_shot is not None
        classes = self._classes(step)
        classes = classes[self.by_shot.counts[classes] > 0]
        return self.by_shot.draw(classes, self.batch_size, self._random(step, _SHOTS))

    def target(self, step: int) -> Indices:
        start = step * self.batch_size
        epochs = range(
            start // self.target_size, (start + self.batch_size - 1) // self.target_size + 1
        )
        pieces = []
        for epoch in epochs:
            offset = start - epoch * self.target_size
            order = _epoch_order(self.seed, epoch, self.target_size)
            pieces.append(order[max(offset, 0) : offset + self.batch_size])
        return np.concatenate(pieces)

    def _draw_classes(self, step: int) -> Indices:
        order = self._random(step, _CLASSES).permutation(np.flatnonzero(self.by_source.counts))
        chosen = order[: max(2, self.batch_size // 2)]
        if self.by_shot is not None and not self.by_shot.counts[chosen].any():
            chosen[-1] = order[self.by_shot.counts[order] > 0][0]
        return chosen

    def _random(self, step: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose, step])


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> Indices:
    return np.random.default_rng([seed, _TARGET, epoch]).permutation(size)
