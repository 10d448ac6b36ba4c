"""A run's starting networks and their feeds. Each is made once, however many candidates use it."""

import copy
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor, nn

from da_adapt.fit.features import FeatureExtractor
from da_adapt.fit.feed import Feed
from da_adapt.read.inputs import Inputs
from da_adapt.read.pixels import readable_images, reader
from da_adapt.settings.sections import Settings
from da_backbones import (
    CUSTOM,
    Architecture,
    Backbone,
    Encoder,
    Preprocessing,
    backbone_named,
    default_preprocessing,
    download_notice,
    inference_batch_size,
    last_blocks,
    predicts_in_bfloat16,
    weights_hash,
)
from da_backbones.encoder import Embedding
from da_data import DiskPool, Domain, Pool, TensorPool, decode_all
from da_train import Runtime

RESIDENT_BYTES_A_DOMAIN = 256 * 2**20
_FEATURES_A_BATCH = 4096

type PixelMemo = dict[tuple[Preprocessing, tuple[bytes, ...]], Tensor]
"""Decoded domains. A caller that makes many runs on the same data can pass one to all."""


@dataclass
class Feeds:
    runtime: Runtime
    memo: PixelMemo
    module: nn.Module | None = None
    """The user's own backbone, which is left untouched."""
    progress: bool = False
    _encoders: dict[object, Encoder] = field(default_factory=dict)
    _extractors: dict[object, FeatureExtractor] = field(default_factory=dict)
    _features: dict[object, Tensor] = field(default_factory=dict)
    _verified: set[bytes] = field(default_factory=set)

    def say(self, *lines: str | None) -> None:
        if self.progress and self.runtime.is_main:
            print(*(f"{line}\n" for line in lines if line), sep="", end="", file=sys.stderr)

    def encoder(self, settings: Settings) -> Encoder:
        """The network before any fitting. Candidates copy what they change of it."""
        key = settings.backbone, settings.network, settings.input, settings.frozen
        if key in self._encoders:
            return self._encoders[key]
        if settings.frozen:
            bare = self.extractor(settings).encoder
            encoder = copy.deepcopy(bare, {id(bare.features): bare.features})
            with seeded(settings.computation.seed):
                encoder.embedding = Embedding(bare.embedding.features, settings.network)
            encoder.architecture = settings.network
            self.runtime.place(encoder.embedding)
        else:
            encoder = self._build(settings, settings.network)
        return self._encoders.setdefault(key, encoder)

    def extractor(self, settings: Settings) -> FeatureExtractor:
        network = settings.network
        key = settings.backbone, settings.input, network.instance_norm
        if key not in self._extractors:
            bare = Architecture(network.backbone, None, instance_norm=network.instance_norm)
            encoder = self._build(settings, bare)
            self._extractors[key] = FeatureExtractor(
                encoder, _entry(settings), self.runtime, settings.computation.precision
            )
        return self._extractors[key]

    def hash(self, settings: Settings) -> str:
        """Of the backbone's first weights."""
        if settings.frozen:
            return self.extractor(settings).weights
        return weights_hash(self.encoder(settings).features)

    def readable(self, users: Iterable[Settings], inputs: Inputs) -> Inputs:
        """Find the unreadable images before the slow part, so that a run can be described first."""
        # Decoding also verifies, so those that decode go first.
        for settings in sorted(users, key=lambda settings: settings.frozen):
            inputs = inputs.map(partial(self._readable, settings))
        return inputs

    def feed(
        self, settings: Settings, inputs: Inputs, shares: tuple[float, ...] | None = None
    ) -> Feed:
        encoder, device = self.encoder(settings), self.runtime.device
        pools = {role: self._pool(settings, role, domain) for role, domain in inputs}
        precision = settings.computation.precision
        bfloat16 = not settings.frozen and predicts_in_bfloat16(encoder, precision, device)
        size = inference_batch_size(encoder.preprocessing, device)
        size = _FEATURES_A_BATCH if settings.frozen else size
        return Feed(inputs, pools, settings, shares, self.runtime, bfloat16, size)

    def _pool(self, settings: Settings, role: str, domain: Domain) -> Pool:
        pixels = reader(self.encoder(settings).preprocessing, domain)
        if settings.frozen:
            extractor = self.extractor(settings)
            if (key := (extractor, pixels, domain.digests)) not in self._features:
                label = f"{role} features" if self.progress else None
                self._features[key] = extractor.features(domain, label).to(self.runtime.device)
            return TensorPool(self._features[key])
        if (pixels, domain.digests) in self.memo:
            return TensorPool(self.memo[pixels, domain.digests].to(self.runtime.device))
        return DiskPool(domain, pixels)

    def _readable(self, settings: Settings, role: str, domain: Domain) -> Domain:
        pixels = reader(self.encoder(settings).preprocessing, domain)
        size = len(domain) * pixels.size**2 * pixels.channels
        if settings.frozen or size > RESIDENT_BYTES_A_DOMAIN:
            cached = settings.frozen
            unseen = self.extractor(settings).missing(domain) if cached else range(len(domain))
            unseen = [index for index in unseen if domain.digests[index] not in self._verified]
            check = self.extractor(settings).readable if cached else readable_images
            domain = check(domain, unseen)
        elif (pixels, domain.digests) not in self.memo:
            domain, decoded = decode_all(domain, pixels)
            self.memo[pixels, domain.digests] = decoded
        self._verified.update(domain.digests)
        return domain

    def _build(self, settings: Settings, architecture: Architecture) -> Encoder:
        size, channels = settings.input.image_size, settings.input.channels
        pixels = default_preprocessing(architecture.backbone, size, channels)
        pixels = replace(pixels, value_range=settings.value_range)
        entry = _entry(settings)
        self.say(download_notice(entry) if entry else None)
        with seeded(settings.computation.seed), self.runtime.main_first():  # It may download.
            module = copy.deepcopy(self.module)
            encoder = Encoder(architecture, pixels, module, entry or False)
        training = settings.training
        if training is None or training.depth != "all":
            encoder.features.requires_grad_(False)
        if training and training.depth == "last":
            for parameter in last_blocks(encoder.features.backbone, training.blocks):
                parameter.requires_grad_(True)
        self.runtime.place(encoder)
        return encoder


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _entry(settings: Settings) -> Backbone | None:
    return None if settings.backbone == CUSTOM else backbone_named(settings.backbone)
