"""The papers' settings for photographs, where the whole backbone is trained."""

from typing import Any

_WHOLE_BACKBONE: dict[str, Any] = {
    "depth": "all",
    "adapter": False,
    "embedding_size": 512,
    "radius": None,
    "freeze_batch_norm": False,
    "backbone_lr_factor": 1.0,
    "schedule": "constant",
    "weight_decay": 5e-4,
}

TPN_ON_PHOTOS = _WHOLE_BACKBONE | {
    "optimizer": "adam",
    "lr": 1e-5,
    "batch_size": 60,
    "steps": 70_000,
}
# The authors count epochs over a list of pairs; the number of steps is our choice.
DSNE_ON_PHOTOS = _WHOLE_BACKBONE | {"optimizer": "sgd", "lr": 1e-3, "steps": 10_000}
