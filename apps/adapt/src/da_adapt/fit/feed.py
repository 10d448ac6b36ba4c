"""A run's data as tensors: resident pixels, images streamed from disk, or frozen features."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from da_adapt.fit.features import FeatureExtractor
from da_adapt.fit.plan import Plan
from da_adapt.fit.recipes import AUGMENTATIONS
from da_adapt.read.inputs import Inputs
from da_backbones import Encoder, Preprocessing, inference_batch_size, predicts_in_bfloat16, verify
from da_data import (
    Batches,
    DiskPool,
    Domain,
    Pool,
    TensorPool,
    as_input,
    decode_all,
    draw_shots,
    readable,
)
from da_train import Runtime, Task, sweep

_RESIDENT_BYTES_A_DOMAIN = 256 * 2**20
_FEATURES_A_BATCH = 4096

PixelMemo = dict[tuple[Preprocessing, tuple[bytes, ...]], Tensor]
"""Decoded domains. A caller that makes many runs on the same data can pass one to all."""


@dataclass
class Feed:
    inputs: Inputs
    pools: dict[str, Pool]
    plan: Plan
    runtime: Runtime
    bfloat16: bool
    """Whether passes without gradients use it: they match what `Classifier.predict` does."""
    sweep_size: int

    @property
    def frozen(self) -> bool:
        return self.plan.options.depth == "adapter"

    @cached_property
    def labels(self) -> dict[str, Tensor]:
        labelled = ((role, domain.labels) for role, domain in self.inputs)
        return {role: torch.from_numpy(labels) for role, labels in labelled if labels is not None}

    def task(self, encoder: Encoder) -> Task:
        return Task(
            num_classes=len(self.inputs.source.classes),
            embedding_size=encoder.embedding.size,
            input_shape=tuple(self.pools["source"].take(torch.tensor([0])).shape[1:]),
            batch_size=self.plan.options.batch_size,
            has_shots=self.inputs.shots is not None,
            has_target=self.inputs.target is not None,
        )

    def batches(self) -> Batches:
        options, runtime = self.plan.options, self.runtime
        return Batches(
            {role: pool for role, pool in self.pools.items() if role != "test"},
            {role: labels.numpy() for role, labels in self.labels.items() if role != "test"},
            options.batch_size,
            options.seed,
            AUGMENTATIONS[options.augment],
            runtime.device,
            runtime.share(options.batch_size) if runtime.processes > 1 else None,
        )

    def trainable_copy(self, encoder: Encoder) -> nn.Module:
        """The part of `encoder` that this feed's tensors go into."""
        return copy.deepcopy(encoder.embedding if self.frozen else encoder)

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
        source, target = (self.run(nn.Identity(), role) for role in ("source", "target"))
        centre = target.mean(0)
        moved = TensorPool((source + (centre - source.mean(0))).to(self.runtime.device))
        return replace(self, pools=self.pools | {"source": moved}), centre

    def sample(self, most: int) -> dict[str, Tensor]:
        """About `most` positions of each domain, with every class of the source among them."""
        source = self.inputs.source
        drawn = draw_shots(source, max(1, most // len(source.classes)), seed=0)
        of_source = torch.from_numpy(np.flatnonzero(np.isin(source.rows, drawn.rows)))
        return {role: self.spread(role, most) for role in self.pools} | {"source": of_source}

    def spread(self, role: str, most: int) -> Tensor:
        """Up to `most` positions. Images are ordered by hash, so the first are a fair sample."""
        return torch.arange(min(most, len(self.pools[role])))


@dataclass(frozen=True)
class TrainingSample:
    """The `TrainingSet` that a method sees: all of it, or the `chosen` positions of each domain."""

    feed: Feed
    chosen: dict[str, Tensor]

    @classmethod
    def whole(cls, feed: Feed) -> Self:
        return cls(feed, {})

    def labels(self, domain: Literal["source", "shots"]) -> Tensor:
        return self.feed.labels[domain][self.chosen.get(domain, slice(None))]

    def embed(self, network: nn.Module, domain: Literal["source", "target", "shots"]) -> Tensor:
        return self.feed.run(network, domain, self.chosen.get(domain))


class FeedBuilder:
    """Finds the unreadable images first, then does the slow part, so that a run can be described
    and estimated in between."""

    def __init__(self, plan: Plan, encoder: Encoder, runtime: Runtime, memo: PixelMemo):
        self.plan, self.encoder, self.runtime, self.memo = plan, encoder, runtime, memo
        self.bfloat16 = predicts_in_bfloat16(encoder, plan.options.precision, runtime.device)
        self.batch_size = inference_batch_size(encoder.preprocessing, runtime.device)
        self.extractor = None
        if plan.options.depth == "adapter":
            self.extractor = FeatureExtractor(encoder, runtime, self.bfloat16, self.batch_size)
        self.verified: set[bytes] = set()

    def readable(self, inputs: Inputs) -> Inputs:
        return inputs.map(lambda _, domain: self._readable(domain))

    def uncached_images(self, inputs: Inputs) -> int:
        extractor = self.extractor
        if extractor is None:
            return 0
        return len({d.digests[i] for _, d in inputs for i in extractor.missing(d)})

    def build(self, inputs: Inputs, progress: bool) -> Feed:
        pools: dict[str, Pool] = {}
        preprocessing, device = self.encoder.preprocessing, self.runtime.device
        for role, domain in inputs:
            if self.extractor:
                label = f"{role} features" if progress else None
                pools[role] = TensorPool(self.extractor.features(domain, label).to(device))
            elif (preprocessing, domain.digests) in self.memo:
                pools[role] = TensorPool(self.memo[preprocessing, domain.digests].to(device))
            else:
                pools[role] = DiskPool(domain, preprocessing)
        if self.extractor:
            return Feed(inputs, pools, self.plan, self.runtime, False, _FEATURES_A_BATCH)
        return Feed(inputs, pools, self.plan, self.runtime, self.bfloat16, self.batch_size)

    def _readable(self, domain: Domain) -> Domain:
        preprocessing = self.encoder.preprocessing
        size = len(domain) * preprocessing.size**2 * preprocessing.channels
        if self.extractor is None and size <= _RESIDENT_BYTES_A_DOMAIN:
            if (preprocessing, domain.digests) not in self.memo:
                domain, pixels = decode_all(domain, preprocessing)
                self.memo[preprocessing, domain.digests] = pixels
            return domain
        unseen = self.extractor.missing(domain) if self.extractor else range(len(domain))
        domain = readable(
            domain, verify, [i for i in unseen if domain.digests[i] not in self.verified]
        )
        self.verified.update(domain.digests)
        return domain
