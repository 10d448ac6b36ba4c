"""Which feature cache belongs to a network. Its key names all that can change the features."""

import hashlib
from dataclasses import asdict
from importlib.metadata import version

from da_backbones import DECODER_VERSION, Arithmetic, Encoder, Preprocessing
from da_data import FeatureCache


def image_cache(
    encoder: Encoder, weights: str, pixels: Preprocessing, arithmetic: Arithmetic
) -> FeatureCache:
    """`weights` is the `weights_hash` of the encoder's `features`."""
    normalised, device = encoder.architecture.instance_norm, encoder.features.mean.device
    rounding = {"float32": False, "bfloat16": True}.get(arithmetic, arithmetic)
    particulars = asdict(pixels), normalised, rounding, device.type, DECODER_VERSION
    return network_cache(encoder, weights, *particulars)


def network_cache(encoder: Encoder, weights: str, *particulars: object) -> FeatureCache:
    libraries = [version(package) for package in ("pillow", "timm", "torch")]
    network = encoder.architecture.backbone, encoder.blocks, weights
    description = repr((network, libraries, particulars))
    return FeatureCache(hashlib.sha256(description.encode()).hexdigest()[:32])
