"""Default settings. They depend on the kind of network and the method, never on a data set."""

from dataclasses import replace

from da_adapt.settings.parsing import Settings
from da_data import Augment, Augmentation

SMALL_DEFAULT, COLOUR_DEFAULT, PAPER_DEFAULT = "conv6", "conv6-signed", "lenet"
PHOTO_DEFAULT = "vit_small_patch14_dinov2.lvd142m"

_LIGHT = Augmentation(
    zoom=0.35, stretch=0.2, rotate=0.2, shear=0.15, shift=0.12, plain_margin=True, gamma=0.7
)
_NUDGE = Augmentation(zoom=0.06, shift=0.06)
_SHAPE = Augmentation(
    zoom=0.35, stretch=0.25, rotate=0.25, shear=0.25, shift=0.15, bend=0.12, blur=0.04, cutout=0.25
)
_STRONG = replace(
    _SHAPE, full_range=True, gamma=0.6, colour=0.7, invert=0.5, lighting=0.25, noise=0.1
)
_CROP = Augmentation(crop=0.3, stretch=0.1, shift=0.1, flip=True)
_CROP_AND_COLOUR = Augmentation(
    crop=0.5, stretch=0.2, rotate=0.15, shift=0.15, flip=True, gamma=0.4, colour=0.4, cutout=0.25
)

AUGMENTATIONS: dict[str, dict[str, Augment]] = {
    "none": {},
    "light": {"source": _LIGHT, "shots": _LIGHT, "target_strong": _LIGHT},
    "shape": {"source": _SHAPE, "shots": _SHAPE, "target": _NUDGE, "target_strong": _SHAPE},
    "strong": {"source": _STRONG, "shots": _STRONG, "target": _NUDGE, "target_strong": _STRONG},
    "photo": {"source": _CROP, "shots": _CROP, "target": _CROP, "target_strong": _CROP_AND_COLOUR},
}

CONV6: dict[str, Settings] = {
    SMALL_DEFAULT: {"augment": "strong", "instance_norm": True},
    COLOUR_DEFAULT: {"augment": "shape"},
}

_PRETRAINED: Settings = {"embedding_size": 256, "adapter": True, "lr": 2e-3}
RECIPES: dict[str, Settings] = {
    "paper-network": {"steps": 800, "batch_size": 64, "augment": "light", "lr": 1e-3},
    "conv6": {
        "batch_size": 50,
        "radius": 8.0,
        "optimizer": "muon",
        "lr": 3e-3,
        "weight_decay": 0.05,
        "schedule": "plateau",
    },
    "adapter": {
        **_PRETRAINED,
        # A longer embedding lets the head fit the source's quirks, which weakens the baseline.
        "radius": 3.0,
        "steps": 200,
        "batch_size": 256,
        "augment": "none",
        "feature_dropout": 0.3,
    },
    "fine-tuning": {
        **_PRETRAINED,
        "radius": 8.0,
        "steps": 500,
        "batch_size": 32,
        "augment": "photo",
        "lr": 1e-3,
        "backbone_lr_factor": 0.02,
        # A small batch that holds only some of the classes gives poor statistics.
        "freeze_batch_norm": True,
    },
}

# TPN's scores and its class-level loss both depend on the embedding's length.
_TPN_FROM_SCRATCH: Settings = {"radius": 1.4, "temperature": 0.2, "pretrain": 0.4}
_TPN_PRETRAINED: dict[str, float] = {"radius": 1.0, "temperature": 0.14, "feature_dropout": 0.0}
_AUTO_PRETRAINED: Settings = {
    "centre_domains": False,
    "clusters": 0.4,
    "sparse_tpn_weight": 0.6,
    "threshold": 0.45,
    "balance": 0.0,
    "decay": 0.95,
}
_SLOW_ADDA: Settings = {"pretrain": 0.4, "rate": 0.1, "discriminator_rate": 10.0}

_TPN_VARIANTS = ("tpn", "tpn-gen", "tpn-task")
_FROM_SCRATCH_METHODS = {
    **dict.fromkeys(_TPN_VARIANTS, _TPN_FROM_SCRATCH),
    "auto": {"shots_weight": 0.25},
    # At full weight these also force the target's class shares to match the source's.
    "dc": {"weight": 0.2},
    "jan": {"weight": 0.05},
}
_PRETRAINED_METHODS = {
    **dict.fromkeys(_TPN_VARIANTS, _TPN_PRETRAINED),
    "auto": _AUTO_PRETRAINED,
    "adda": _SLOW_ADDA,
    "mcc": {"weight": 1.0},
}
METHOD_RECIPES: dict[str, dict[str, Settings]] = {
    "paper-network": _FROM_SCRATCH_METHODS,
    "conv6": _FROM_SCRATCH_METHODS,
    "adapter": _PRETRAINED_METHODS,
    "fine-tuning": _PRETRAINED_METHODS
    | dict.fromkeys(_TPN_VARIANTS, _TPN_PRETRAINED | {"temperature": 0.07}),
}


def steps_for(images: int) -> int:
    """For a network trained from scratch: more images can teach more, at a falling rate."""
    return min(3000, max(800, int(round(24 * images**0.5, -2))))
