"""The field suite's protocol, and the uneven targets that are made from its pairs."""

import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from da_train.solvers import Problem
from field_data import FIELD, Frozen, Pair, Shelf

FOLDS, DRAWS = 3, 6
NATURAL = "as it comes"
STRANGERS = _NOISE, _BLANK, _OTHER_TASK = "noise", "blank frames", "another task's images"


@dataclass(frozen=True)
class Case:
    source: Frozen
    target: Frozen
    """Its labels only answer the questions that a method asks."""
    test: Frozen
    seed: int
    ranks: Tensor
    """A place for each class. Over a pair's draws, the classes take the places in turn."""
    strangers: Callable[[], dict[str, Tensor]]
    """The features of images that show none of the classes, by kind."""
    unrelated: Tensor | None = None

    @property
    def problem(self) -> Problem:
        source, target = self.source, self.target.features
        return Problem(
            source.features,
            source.labels,
            len(source.domain.classes),
            target if self.unrelated is None else torch.cat([target, self.unrelated]),
            blocks=source.blocks,
            names=source.names,
            seed=self.seed,
        )

    @property
    def random(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)

    def drawn(self, rows: Tensor, count: int) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self.random)[:count]]

    def without_a_quarter(self) -> tuple[Problem, Tensor]:
        """The problem if the source lacked some classes, and which test images show those."""
        known = self.ranks >= round(len(self.ranks) / 4)
        source, names = self.source[known[self.source.labels]], self.source.names
        problem = replace(
            self.problem,
            source=source.features,
            source_labels=(known.cumsum(0) - 1)[source.labels],
            num_classes=int(known.sum()),
            names=None if names is None else names[known],
        )
        return problem, ~known[self.test.labels]

    def with_shares(self, by_rank: Callable[[Tensor, int], Tensor]) -> Case:
        """Thin the target and the test set alike."""
        random, wanted = self.random, by_rank(self.ranks, len(self.ranks)).float()

        def thinned(part: Frozen) -> Frozen:
            kept = (wanted * (part.counts / wanted).nan_to_num(torch.inf).min()).ceil().int()
            part = part[torch.randperm(len(part), generator=random)]
            rows = [(part.labels == label).nonzero()[:n, 0] for label, n in enumerate(kept)]
            return part[torch.cat(rows)]

        return replace(self, target=thinned(self.target), test=thinned(self.test))


_SHARES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "10:1 long tail": lambda rank, classes: 0.1 ** (rank / (classes - 1)),
    "half the classes": lambda rank, classes: rank < classes / 2,
    "one class": lambda rank, _: rank == 0,
}
_UNRELATED, _THIRTY, _OWN_DOMAIN = "20% unrelated", "30 images", "the source's own domain"
OTHER_SHARES = tuple(_SHARES)
UNEVEN = (*OTHER_SHARES, _UNRELATED, _THIRTY, _OWN_DOMAIN)


def cases(shelf: Shelf, pair: Pair, kind: str = NATURAL) -> Iterator[Case]:
    """The folds of a field pair. The academic benchmarks score the unlabelled images instead."""
    source, target = shelf.source(pair), shelf.target(pair)
    if kind == _OWN_DOMAIN:
        source, target = source[::2], source[1::2]
    classes, seed = len(source.counts), zlib.crc32(str(pair).encode())
    ranks = torch.randperm(classes, generator=torch.Generator().manual_seed(seed))
    for draw in range(DRAWS if kind in _SHARES else FOLDS if pair in FIELD else 1):
        held = torch.arange(len(target)) % FOLDS == draw % FOLDS
        parts = (target[~held], target[held]) if pair in FIELD else (target, target)
        turned = (ranks + draw * classes // DRAWS) % classes
        case = Case(source, *parts, seed + draw, turned, partial(_strangers, shelf, pair))
        if kind in _SHARES:
            yield case.with_shares(_SHARES[kind])
        elif kind == _UNRELATED:
            yield replace(case, unrelated=case.drawn(unrelated(shelf, pair), len(case.target) // 4))
        elif kind == _THIRTY:
            yield replace(case, target=case.target[case.drawn(torch.arange(len(case.target)), 30)])
        else:
            yield case


def unrelated(shelf: Shelf, pair: Pair) -> Tensor:
    return torch.cat([shelf.source(other).features for other in FIELD if other.task != pair.task])


def _strangers(shelf: Shelf, pair: Pair) -> dict[str, Tensor]:
    return _broken_frames(shelf) | {_OTHER_TASK: unrelated(shelf, pair)}


@cache
def _broken_frames(shelf: Shelf) -> dict[str, Tensor]:
    """The features of images that a faulty camera might give."""
    random, side = np.random.default_rng(0), 224
    frames = {
        _NOISE: random.integers(256, size=(16, side, side, 3)),
        _BLANK: np.linspace(0, 255, 16)[:, None, None, None] * np.ones((side, side, 3)),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, images in frames.items():
            (Path(folder) / name).mkdir()
            for number, pixels in enumerate(images):
                Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, name, f"{number}.png"))
        both = shelf.domain(folder, "")
    return {name: both.features[both.labels == both.domain.classes.index(name)] for name in frames}
