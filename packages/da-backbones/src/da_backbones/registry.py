"""The backbones by name: small networks, SigLIP 2, and every model of timm."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from da_backbones import siglip
from da_backbones.errors import ModelError
from da_backbones.preprocessing import Preprocessing
from da_backbones.pretrained import Weights, timm_backbone, timm_preprocessing, timm_weights
from da_backbones.small import SMALL_NETWORKS

CUSTOM = "custom"
DEFAULT_BACKBONE = "siglip2"

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Backbone:
    """A network from images to features, and all that is known about it."""

    name: str
    preprocessing: Preprocessing
    build: Callable[[Preprocessing, Weights | None], nn.Module]
    """With the given weights or, for `None`, without downloading any."""
    weights: Weights | None = None
    """`None` for a network that is trained from scratch."""
    presets: Mapping[str, Any] = field(default_factory=dict)
    """Settings that suit it. A method passes over those that it does not have."""
    embed_names: Callable[[Weights, Sequence[str]], Tensor | None] | None = None
    """From class names to rows in the space of its first block of features."""
    int8: bool = False
    """Whether the linear layers of its `blocks` run in int8, on a processor that can."""

    @property
    def pretrained(self) -> bool:
        return self.weights is not None


def _small(name: str, pixels: Preprocessing, weights: Weights | None) -> nn.Module:
    if pixels.size < 16:
        raise ModelError(f"{name} needs an image size of 16 or more")
    return SMALL_NETWORKS[name].build(pixels.channels, pixels.size)


_SIGLIP = Backbone(
    "siglip2",
    Preprocessing(224, interpolation="bicubic"),
    siglip.image_tower,
    siglip.WEIGHTS,
    # Its classes lie the same way in most domains, so a source model's scores deserve more
    # belief, and its count is worth hearing.
    presets={"method.doubt_below": 0.5, "method.sharpness": 2.0},
    embed_names=siglip.embed_names,
)

BACKBONES: dict[str, Backbone] = {
    name: Backbone(
        name,
        Preprocessing(network.image_size),
        partial(_small, name),
        presets=getattr(network, "presets", {}),
    )
    for name, network in SMALL_NETWORKS.items()
} | {
    "siglip2": _SIGLIP,
    # It has a name of its own, so that a model predicts in the arithmetic that it was fitted in.
    "siglip2-int8": replace(_SIGLIP, name="siglip2-int8", int8=True),
}


def registered(name: str) -> Backbone:
    """An entry of `BACKBONES`, or a timm model. Never a folder, so a stored model can name it."""
    if name in BACKBONES:
        return BACKBONES[name]
    return Backbone(
        name, timm_preprocessing(name), partial(timm_backbone, name), timm_weights(name)
    )


def backbone_named(name: str) -> Backbone:
    """What a user may type: a name, or a folder into which a backbone's files were downloaded."""
    folder = Path(name).expanduser()
    if name in BACKBONES or not folder.is_dir():
        return registered(name)
    backbone = registered(_name_of_files(folder))
    assert backbone.weights
    return replace(backbone, weights=replace(backbone.weights, folder=folder))


def default_preprocessing(
    backbone: str, size: int | None = None, channels: int = 3
) -> Preprocessing:
    """What `backbone` expects. Pretrained backbones fix their own number of channels."""
    if backbone == CUSTOM:
        if channels == 1:
            return Preprocessing(size or 224, channels)
        return Preprocessing(size or 224, mean=_IMAGENET_MEAN, std=_IMAGENET_STD)
    entry = registered(backbone)
    own = entry.preprocessing
    channels = own.channels if entry.pretrained else channels
    return replace(own, size=size or own.size, channels=channels)


def class_name_features(backbone: Backbone, classes: Sequence[str]) -> Tensor | None:
    """What the backbone expects of each class from its name alone, if it can read."""
    if backbone.embed_names is None or backbone.weights is None:
        return None
    return backbone.embed_names(backbone.weights, classes)


def _name_of_files(folder: Path) -> str:
    for backbone in BACKBONES.values():
        if backbone.weights and (folder / backbone.weights.files[0]).is_file():
            return backbone.name
    try:
        config = json.loads((folder / "config.json").read_bytes())
        tag = config["pretrained_cfg"].get("tag")
        return f"{config['architecture']}.{tag}" if tag else str(config["architecture"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(
            f"the folder {folder} holds no backbone: that takes {siglip.WEIGHTS.files[0]}, "
            "or a timm model's config.json and model.safetensors"
        ) from error
