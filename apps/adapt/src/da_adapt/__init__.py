"""Adapt an image classifier to a new domain."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from da_adapt.pipeline import Run, adapt

__all__ = ["Run", "adapt"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `da --help` does not wait for torch.
    if name in __all__:
        from da_adapt import pipeline

        return getattr(pipeline, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
