"""Adapt an image classifier to a new domain."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from da_adapt.estimator import AdaptedClassifier
    from da_adapt.pipeline import Run, adapt
    from da_adapt.ship.distil import distil

__all__ = ["AdaptedClassifier", "Run", "adapt", "distil"]
_HOMES = {
    "AdaptedClassifier": "estimator",
    "Run": "pipeline",
    "adapt": "pipeline",
    "distil": "ship.distil",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `da --help` does not wait for torch.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
