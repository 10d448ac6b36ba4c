"""A run's data as tensors: resident pixels, images streamed from disk, or frozen features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from da_adapt.fit.recipes import AUGMENTATIONS
from da_adapt.read.inputs import HELD_OUT, Inputs
from da_adapt.settings.sections import Settings, Training
from da_backbones import Encoder
from da_data import Batches, Pool, TensorPool, as_input, draw_shots
from da_train import Runtime, Task, sweep


@dataclass
class Feed:
    inputs: Inputs
    pools: dict[str, Pool]
    settings: Settings
    shares: tuple[float, ...] | None
    runtime: Runtime
    bfloat16: bool
    """Whether passes without gradients use it: they match what `Classifier.predict` does."""
    sweep_size: int

    @property
    def training(self) -> Training:
        assert self.settings.training is not None
        return self.settings.training

    @property
    def streamed(self) -> bool:
        """Whether a pass over a domain is costly."""
        return not self.settings.frozen and self.settings.input.image_size > 64

    @cached_property
    def labels(self) -> dict[str, Tensor]:
        labelled = ((role, domain.labels) for role, domain in self.inputs)
        return {role: torch.from_numpy(labels) for role, labels in labelled if labels is not None}

    def task(self, encoder: Encoder) -> Task:
        return Task(
            num_classes=len(self.inputs.classes),
            embedding_size=encoder.embedding.size,
            input_shape=tuple(self.pools["source"].take(torch.tensor([0])).shape[1:]),
            batch_size=self.training.batch_size,
            has_shots=self.inputs.shots is not None,
            has_target=self.inputs.target is not None,
            shares=self.shares,
        )

    def batches(self) -> Batches:
        options, runtime = self.training, self.runtime
        return Batches(
            {role: pool for role, pool in self.pools.items() if role not in HELD_OUT},
            {role: labels.numpy() for role, labels in self.labels.items() if role != "test"},
            options.batch_size,
            self.settings.computation.seed,
            AUGMENTATIONS[options.augment],
            runtime.device,
            runtime.share(options.batch_size) if runtime.processes > 1 else None,
        )

    def features(self, role: str) -> Tensor:
        """A frozen backbone's, on the CPU."""
        pool = self.pools[role]
        assert isinstance(pool, TensorPool)
        return pool.rows.cpu()

    def run(self, network: nn.Module, role: str, chosen: Tensor | None = None) -> Tensor:
        """The outputs of `network` for a domain, or for its `chosen` positions."""
        pool = self.pools[role]
        positions = torch.arange(len(pool)) if chosen is None else chosen
        return sweep(
            self.runtime,
            network,
            lambda some: as_input(pool.take(positions[some]).to(self.runtime.device)),
            len(positions),
            self.sweep_size,
            self.bfloat16,
        )

    def moved_to_target(self) -> tuple[Self, Tensor]:
        """With the source's features shifted to the target's mean, and that mean."""
        source, target = (self.features(role) for role in ("source", "target"))
        centre = target.mean(0)
        moved = TensorPool((source + (centre - source.mean(0))).to(self.runtime.device))
        return replace(self, pools=self.pools | {"source": moved}), centre

    def sample(self, most: int) -> dict[str, Tensor]:
        """About `most` positions of each domain, with every class of the source among them."""
        positions = {role: self.spread(role, most) for role in self.pools}
        if (source := self.inputs.source) is None:
            return positions
        drawn = draw_shots(source, max(1, most // len(source.classes)), seed=0)
        of_source = torch.from_numpy(np.flatnonzero(np.isin(source.rows, drawn.rows)))
        return positions | {"source": of_source}

    def spread(self, role: str, most: int) -> Tensor:
        """Up to `most` positions. Images are ordered by hash, so the first are a fair sample."""
        return torch.arange(min(most, len(self.pools[role])))


@dataclass(frozen=True)
class TrainingSample:
    """The `TrainingSet` that a method sees: all of it, or the `chosen` positions of each domain."""

    feed: Feed
    chosen: dict[str, Tensor]

    def labels(self, domain: Literal["source", "shots"]) -> Tensor:
        return self.feed.labels[domain][self.chosen.get(domain, slice(None))]

    def embed(self, network: nn.Module, domain: Literal["source", "target", "shots"]) -> Tensor:
        return self.feed.run(network, domain, self.chosen.get(domain))
