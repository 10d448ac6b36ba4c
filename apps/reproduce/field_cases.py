"""The field suite's protocol, and the uneven targets that are made from its pairs."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from da_train.solvers import Problem
from field_data import FIELD, Frozen, Pair, Shelf

FOLDS = 3
NATURAL = "as it comes"


@dataclass(frozen=True)
class Case:
    source: Frozen
    target: Frozen
    """Its labels only answer the questions that a method asks."""
    test: Frozen
    seed: int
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

    def with_shares(self, by_rank: Callable[[Tensor, int], Tensor]) -> "Case":
        """Thin the target and the test set alike. The classes are ranked at random."""
        random, classes = self.random, len(self.target.counts)
        wanted = by_rank(torch.randperm(classes, generator=random), classes).float()

        def thinned(part: Frozen) -> Frozen:
            kept = (wanted * (part.counts / wanted).nan_to_num(torch.inf).min()).ceil().int()
            part = part[torch.randperm(len(part), generator=random)]
            rows = [(part.labels == label).nonzero()[:n, 0] for label, n in enumerate(kept)]
            return part[torch.cat(rows)]

        return replace(self, target=thinned(self.target), test=thinned(self.test))


def _with_unrelated(case: Case, shelf: Shelf, pair: Pair) -> Case:
    others = torch.cat([shelf.source(p).features for p in FIELD if p.task != pair.task])
    drawn = torch.randperm(len(others), generator=case.random)[: len(case.target) // 4]
    return replace(case, unrelated=others[drawn])


def _thirty(case: Case, *_: object) -> Case:
    drawn = torch.randperm(len(case.target), generator=case.random)[:30]
    return replace(case, target=case.target[drawn])


OWN_DOMAIN = "the source's own domain"
KINDS: dict[str, Callable[[Case, Shelf, Pair], Case]] = {
    NATURAL: lambda case, *_: case,
    "10:1 long tail": lambda case, *_: case.with_shares(lambda rank, n: 0.1 ** (rank / (n - 1))),
    "half the classes": lambda case, *_: case.with_shares(lambda rank, n: rank < n / 2),
    "one class": lambda case, *_: case.with_shares(lambda rank, _: rank == 0),
    "20% unrelated": _with_unrelated,
    "30 images": _thirty,
    OWN_DOMAIN: lambda case, *_: case,
}


def cases(shelf: Shelf, pair: Pair, kind: str = NATURAL) -> Iterator[Case]:
    """Three folds of a field pair. The academic benchmarks score the unlabelled images instead."""
    source, target = shelf.source(pair), shelf.target(pair)
    if kind == OWN_DOMAIN:
        source, target = source[::2], source[1::2]
    for fold in range(FOLDS if pair in FIELD else 1):
        held = torch.arange(len(target)) % FOLDS == fold
        parts = (target[~held], target[held]) if pair in FIELD else (target, target)
        seed = zlib.crc32(f"{pair} {fold}".encode())
        yield KINDS[kind](Case(source, *parts, seed), shelf, pair)
