"""Features of a frozen backbone: computed once for each image, by all processes together."""

import hashlib
import inspect
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Never

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm.auto import tqdm

from da_adapt.read.caches import image_cache, network_cache
from da_adapt.read.pixels import reader
from da_backbones import (
    CUSTOM,
    Backbone,
    Encoder,
    Precision,
    Preprocessing,
    Route,
    class_name_features,
    verify,
    weights_hash,
)
from da_backbones.registry import registered
from da_data import DiskPool, Domain, FeatureCache, as_input, readable
from da_data.reading import file_digest
from da_train import Runtime, progress_bar, streamed_sweep

_BATCHES_BETWEEN_WRITES = 16
_ROWS_A_READ = 4096
_DECODED_BYTES = 512 * 2**20


class FeatureExtractor:
    """`backbone` is `None` for a user's own module. Its code can change while its weights stay,
    so no key is safe, and its features last only for the run."""

    def __init__(
        self, encoder: Encoder, backbone: Backbone | None, runtime: Runtime, precision: Precision
    ):
        self.encoder, self.backbone = encoder, backbone
        self.runtime, self.route = runtime, Route(encoder, precision)
        # Processes take their batches together, though they may have different numbers of cores.
        self.batch_size = runtime.on_main(lambda: self.route.batch_size)
        self._decoded: dict[tuple[Preprocessing, bytes], NDArray[np.uint8]] = {}

    @cached_property
    def weights(self) -> str:
        return self.runtime.on_main(lambda: weights_hash(self.encoder.features))

    def missing(self, domain: Domain) -> list[int]:
        """The images whose features are still to be computed."""
        if self.backbone is None:
            return list(range(len(domain)))
        cache = self._cache_of(domain)
        return self.runtime.on_main(lambda: cache.missing(domain.digests))

    def readable(self, domain: Domain, indices: Sequence[int]) -> Domain:
        """Leave out the images, among `indices`, that cannot be decoded.

        Checking a large file costs nearly as much as decoding it, so its pixels are kept for later.
        """
        pixels = reader(self.encoder.preprocessing, domain)
        size = pixels.size**2 * pixels.channels

        def check(image: str | bytes) -> None:
            content = image if isinstance(image, bytes) else Path(image).read_bytes()
            if len(content) > size and len(self._decoded) * size < _DECODED_BYTES:
                self._decoded[pixels, file_digest(content)] = pixels(content)
            else:
                verify(content, domain.value_range)

        return readable(domain, check, indices)

    def features(self, domain: Domain, label: str | None) -> Tensor:
        missing, runtime = self.missing(domain), self.runtime
        shown = label if missing and runtime.is_main else None
        with progress_bar(shown, len(missing), "image") as bar:
            if self.backbone is None:
                return self._compute(domain, bar)
            cache = self._cache_of(domain)
            length = _BATCHES_BETWEEN_WRITES * self.batch_size * runtime.processes
            for start in range(0, len(missing), length):
                part = domain.select(missing[start : start + length])
                self._store(cache, part.digests, self._compute(part, bar))
        rows = torch.empty(len(domain), self.encoder.embedding.features)
        for start in range(0, len(domain), _ROWS_A_READ):  # In parts, to hold the rows only once.
            some = domain.digests[start : start + _ROWS_A_READ]
            rows[start : start + _ROWS_A_READ] = self._read(cache, some)
        return rows

    def name_features(self, classes: Sequence[str]) -> Tensor | None:
        """For the main process alone. Reading a name takes as long as an image, so it is cached."""
        if self.backbone is None or (embed := self.backbone.embed_names) is None:
            return None
        code = inspect.getsource(inspect.getmodule(embed) or embed)
        cache = network_cache(self.encoder, self.weights, code)
        key = hashlib.sha256(ascii(tuple(classes)).encode()).digest()
        if cache.missing([key]):
            rows = class_name_features(self.backbone, classes)
            cache.put({key: np.empty(0, np.float32) if rows is None else rows.numpy()})
        found = torch.tensor(cache.get([key])[key])
        return found.view(len(classes), -1) if len(found) else None

    def _store(self, cache: FeatureCache, digests: Sequence[bytes], rows: Tensor) -> None:
        self.runtime.on_main(lambda: cache.put(dict(zip(digests, rows.numpy(), strict=True))))

    def _read(self, cache: FeatureCache, digests: Sequence[bytes]) -> Tensor:
        found = self.runtime.on_main(lambda: cache.get(digests))
        return torch.from_numpy(np.stack([found[digest] for digest in digests]))

    def _compute(self, domain: Domain, bar: tqdm[Never]) -> Tensor:
        pool = DiskPool(domain, partial(self._pixels, reader(self.encoder.preprocessing, domain)))
        end = bar.n + len(domain)

        def features(pixels: Tensor) -> Tensor:
            rows: Tensor = self.route(as_input(pixels))
            bar.update(min(len(rows) * self.runtime.processes, end - bar.n))
            return rows

        self.route.eval()
        return streamed_sweep(self.runtime, features, pool.take, len(domain), self.batch_size)

    def _pixels(self, pixels: Preprocessing, image: str | bytes) -> NDArray[np.uint8]:
        kept = self._decoded.pop((pixels, file_digest(image)), None) if self._decoded else None
        return pixels(image) if kept is None else kept

    def _cache_of(self, domain: Domain) -> FeatureCache:
        pixels = reader(self.encoder.preprocessing, domain)
        return image_cache(self.encoder, self.weights, pixels, self.route.arithmetic)


def extractor_of(
    encoder: Encoder, runtime: Runtime, precision: Precision, cached: bool = True
) -> FeatureExtractor:
    """For a finished model, which it moves to the device."""
    name = encoder.architecture.backbone
    entry = registered(name) if cached and name != CUSTOM else None
    runtime.place(encoder)
    return FeatureExtractor(encoder, entry, runtime, precision)
