"""Default settings. They depend on the kind of network and the method, never on a data set."""

from da_adapt.settings import Settings
from da_data import Augment, Augmentation

SMALL_DEFAULT, PAPER_DEFAULT = "conv6", "lenet"
PHOTO_DEFAULT = "vit_small_patch14_dinov2.lvd142m"

_LIGHT = Augmentation(zoom=0.25, stretch=0.2, rotate=0.2, shear=0.15, shift=0.12, gamma=0.7)
_NUDGE = Augmentation(zoom=0.06, shift=0.06)
_STRONG = Augmentation(0.35, 0, 0.25, 0.25, 0.25, 0.15, gamma=0.6, colour=0.7, cutout=0.35)
_CROP = Augmentation(crop=0.3, stretch=0.1, shift=0.1, flip=True)
_CROP_AND_COLOUR = Augmentation(
    crop=0.5, stretch=0.2, rotate=0.15, shift=0.15, flip=True, gamma=0.4, colour=0.4, cutout=0.4
)

AUGMENTATIONS: dict[str, dict[str, Augment]] = {
    "none": {},
    "light": {"source": _LIGHT, "shots": _LIGHT, "target_strong": _LIGHT},
    "strong": {"source": _STRONG, "shots": _STRONG, "target": _NUDGE, "target_strong": _STRONG},
    "photo": {"source": _CROP, "shots": _CROP, "target": _CROP, "target_strong": _CROP_AND_COLOUR},
}

RECIPES: dict[str, Settings] = {
    "paper-network": {"steps": 1500, "batch_size": 64, "augment": "light", "lr": 1e-3},
    "conv6": {"steps": 1000, "batch_size": 50, "augment": "strong", "lr": 3e-3},
    "adapter": {
        "steps": 500,
        "batch_size": 128,
        "augment": "none",
        "embedding_size": 256,
        "adapter": True,
        "radius": 4.0,
    },
    "fine-tuning": {
        "steps": 500,
        "batch_size": 32,
        "augment": "photo",
        "embedding_size": 256,
        "adapter": True,
        "radius": 4.0,
        "backbone_lr_factor": 0.05,
    },
}

METHOD_RECIPES: dict[tuple[str, str], Settings] = {}
