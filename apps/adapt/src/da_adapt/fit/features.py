"""Features of a frozen backbone: computed once for each image, by all processes together."""

import hashlib
from dataclasses import asdict
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from da_backbones import CUSTOM, DECODER_VERSION, Encoder, weights_hash
from da_data import DiskPool, Domain, FeatureCache, as_input
from da_train import Runtime, sweep

_IMAGES_BETWEEN_WRITES = 512


class FeatureExtractor:
    def __init__(self, encoder: Encoder, runtime: Runtime, bfloat16: bool, batch_size: int):
        self.encoder, self.runtime = encoder, runtime
        self.bfloat16, self.batch_size = bfloat16, batch_size
        # The code of a user's own module can change while its weights stay, so no key is safe.
        own = encoder.architecture.backbone == CUSTOM
        self.cache = None if own else FeatureCache(runtime.on_main(self._key))

    def missing(self, domain: Domain) -> list[int]:
        """The images whose features are still to be computed."""
        cache = self.cache
        if cache is None:
            return list(range(len(domain)))
        return self.runtime.on_main(lambda: cache.missing(domain.digests))

    def features(self, domain: Domain, label: str | None) -> Tensor:
        cache, runtime = self.cache, self.runtime
        if cache is None:
            return self._compute(domain)
        missing = self.missing(domain)
        quiet = label is None or not missing or not runtime.is_main
        with tqdm(desc=label, total=len(missing), unit="image", disable=quiet) as bar:
            for start in range(0, len(missing), _IMAGES_BETWEEN_WRITES):
                part = domain.select(missing[start : start + _IMAGES_BETWEEN_WRITES])
                self._store(cache, dict(zip(part.digests, self._compute(part), strict=True)))
                bar.update(len(part))
        found = runtime.on_main(lambda: cache.get(domain.digests))
        return torch.from_numpy(np.stack([found[digest] for digest in domain.digests]))

    def _store(self, cache: FeatureCache, rows: dict[bytes, Tensor]) -> None:
        self.runtime.on_main(lambda: cache.put({key: row.numpy() for key, row in rows.items()}))

    def _compute(self, domain: Domain) -> Tensor:
        pool = DiskPool(domain, self.encoder.preprocessing)
        return sweep(
            self.runtime,
            self.encoder.features,
            lambda positions: as_input(pool.take(positions).to(self.runtime.device)),
            len(domain),
            self.batch_size,
            self.bfloat16,
        )

    def _key(self) -> str:
        encoder = self.encoder
        description = (
            encoder.architecture.backbone,
            encoder.architecture.instance_norm,
            asdict(encoder.preprocessing),
            weights_hash(encoder.features),
            self.bfloat16,
            self.runtime.device.type,
            DECODER_VERSION,
            [version(package) for package in ("pillow", "timm", "torch")],
        )
        return hashlib.sha256(repr(description).encode()).hexdigest()[:32]
