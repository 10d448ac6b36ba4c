"""Default settings for each regime of training. They never depend on a data set.

A backbone's own stand in its registry entry, and a method's in its file.
"""

from dataclasses import replace

from da_adapt.settings.parsing import Given
from da_backbones import CUSTOM, SMALL_NETWORKS, backbone_named
from da_data import Augment, Augmentation
from da_train import Regime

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

# Methods learn from their own guesses at the `target` view, so it must stay easy to read.
AUGMENTATIONS: dict[str, dict[str, Augment]] = {
    "none": {},
    "light": {"source": _LIGHT, "shots": _LIGHT, "target": _NUDGE, "target_strong": _LIGHT},
    "shape": {"source": _SHAPE, "shots": _SHAPE, "target": _NUDGE, "target_strong": _SHAPE},
    "strong": {"source": _STRONG, "shots": _STRONG, "target": _NUDGE, "target_strong": _STRONG},
    "photo": {"source": _CROP, "shots": _CROP, "target": _CROP, "target_strong": _CROP_AND_COLOUR},
}

_PRETRAINED: Given = {"embedding_size": 256, "adapter": True, "lr": 2e-3}
_RECIPES: dict[Regime, Given] = {
    "frozen": {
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


def defaults(regime: Regime, backbone: str, images: int) -> Given:
    presets = {} if backbone == CUSTOM else backbone_named(backbone).presets
    if regime != "scratch":
        return {**_RECIPES[regime], **presets}
    if backbone == CUSTOM:
        return {**SMALL_NETWORKS["lenet"].presets, "embedding_size": 64}
    # More images can teach more, at a falling rate.
    steps = min(3000, max(800, int(round(24 * images**0.5, -2))))
    return {"steps": steps, "embedding_size": SMALL_NETWORKS[backbone].embedding_size, **presets}
