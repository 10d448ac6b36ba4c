"""The benchmarks' domains as frozen features, from the cache that `da adapt` uses."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from da_adapt.fit.feeds import Feeds
from da_adapt.fit.look import look_at
from da_adapt.fit.plan import Planner
from da_adapt.read.inputs import Inputs
from da_adapt.settings.request import SOLVED_BASELINE, Algorithm, Request
from da_data import Domain, fingerprinted, load_domain
from da_train import Runtime

FIELD_TASKS = {
    "blood_cells": ("bccd", "jtsc"),
    "solar_cells": ("mono", "poly"),
    "sign_digits": ("ankara", "massey"),
    "aerial_scale": ("near", "far"),
    "fruit": ("studio", "shop"),
}


@dataclass(frozen=True)
class Pair:
    folder: str
    source: str
    target: str

    @property
    def task(self) -> str:
        return Path(self.folder).name

    def __str__(self) -> str:
        return f"{self.task}, {self.source} → {self.target}"


def _every_pair(folder: str, *domains: str) -> list[Pair]:
    return [Pair(folder, one, other) for one in domains for other in domains if one != other]


FIELD = [p for task, names in FIELD_TASKS.items() for p in _every_pair(f"field/{task}", *names)]
OFFICE = _every_pair("office31", "amazon", "dslr", "webcam")
PACS = _every_pair("pacs-subset", "photo", "sketch")


@dataclass(frozen=True)
class Frozen:
    """A domain's images in the order of their sorted paths."""

    domain: Domain
    features: Tensor
    names: Tensor | None
    blocks: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, chosen: Tensor | slice) -> Self:
        rows = torch.arange(len(self))[chosen]
        return replace(self, domain=self.domain.select(rows), features=self.features[rows])

    @property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.domain.required_labels())

    @property
    def counts(self) -> Tensor:
        return self.labels.bincount(minlength=len(self.domain.classes))


@dataclass(eq=False)
class Shelf:
    """Reads each domain once for one backbone."""

    root: Path
    backbone: str
    _feeds: Feeds = field(default_factory=lambda: Feeds(Runtime(), {}, progress=True))
    _read: dict[tuple[Path, tuple[int, ...]], Frozen] = field(default_factory=dict)

    def source(self, pair: Pair) -> Frozen:
        return self.domain(pair.folder, pair.source)

    def target(self, pair: Pair) -> Frozen:
        return self.domain(pair.folder, pair.target)

    def domain(self, folder: str, name: str, only: tuple[int, ...] = ()) -> Frozen:
        """`only` holds the positions of the images to read, if not all."""
        if (key := (self.root / folder / name, only)) not in self._read:
            self._read[key] = self._extract(*key)
        return self._read[key]

    def _extract(self, path: Path, only: tuple[int, ...]) -> Frozen:
        domain = fingerprinted(load_domain(str(path)))
        domain = domain.select(np.argsort([domain.image_name(i) for i in range(len(domain))]))
        domain = domain.select(only) if only else domain
        inputs = Inputs(domain)
        planner = Planner(Request.of(SOLVED_BASELINE, {}), inputs, look_at(inputs))
        probe = Algorithm.named(SOLVED_BASELINE)
        extractor = self._feeds.extractor(planner.settings(probe.name, probe, self.backbone))
        return Frozen(
            domain,
            extractor.features(domain, path.name),
            extractor.name_features(domain.classes),
            extractor.encoder.blocks,
        )
