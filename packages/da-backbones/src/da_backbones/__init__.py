"""Encoders, heads and a self-contained image classifier."""

from da_backbones.arrays import Pictures, as_source
from da_backbones.classifier import Classifier, Prediction
from da_backbones.devices import Device, exact_arithmetic, find_device
from da_backbones.encoder import Architecture, Encoder
from da_backbones.errors import ImageError, ModelError
from da_backbones.familiarity import Familiarity
from da_backbones.files import replacing, tensor_bytes, weights_hash, write_atomically
from da_backbones.heads import (
    DirectionHead,
    Head,
    LinearHead,
    PrototypeHead,
    PrototypeSet,
    unit_blocks,
)
from da_backbones.images import (
    DECODER_VERSION,
    MAX_PIXELS,
    ImageSource,
    decode,
    value_extent,
    verify,
)
from da_backbones.notice import download_notice
from da_backbones.precision import Precision, uses_bfloat16
from da_backbones.preprocessing import Preprocessing
from da_backbones.pretrained import last_blocks
from da_backbones.readings import ValueRange, common_range
from da_backbones.registry import (
    BACKBONES,
    CUSTOM,
    DEFAULT_BACKBONE,
    Backbone,
    backbone_named,
    class_name_features,
    default_preprocessing,
)
from da_backbones.routes import (
    Arithmetic,
    Route,
    fastest,
    inference_batch_size,
    predicts_in_bfloat16,
)
from da_backbones.small import SMALL_NETWORKS
from da_backbones.storage import FORMAT_VERSION

__all__ = [
    "BACKBONES",
    "CUSTOM",
    "DECODER_VERSION",
    "DEFAULT_BACKBONE",
    "FORMAT_VERSION",
    "MAX_PIXELS",
    "SMALL_NETWORKS",
    "Architecture",
    "Arithmetic",
    "Backbone",
    "Classifier",
    "Device",
    "DirectionHead",
    "Encoder",
    "Familiarity",
    "Head",
    "ImageError",
    "ImageSource",
    "LinearHead",
    "ModelError",
    "Pictures",
    "Precision",
    "Prediction",
    "Preprocessing",
    "PrototypeHead",
    "PrototypeSet",
    "Route",
    "ValueRange",
    "as_source",
    "backbone_named",
    "class_name_features",
    "common_range",
    "decode",
    "default_preprocessing",
    "download_notice",
    "exact_arithmetic",
    "fastest",
    "find_device",
    "inference_batch_size",
    "last_blocks",
    "predicts_in_bfloat16",
    "replacing",
    "tensor_bytes",
    "unit_blocks",
    "uses_bfloat16",
    "value_extent",
    "verify",
    "weights_hash",
    "write_atomically",
]
