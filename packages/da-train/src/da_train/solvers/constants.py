"""The constants of `align`. docs/field.md gives each one's worth."""

from dataclasses import dataclass

from da_train.errors import TrainingError
from da_train.method import Share


@dataclass(frozen=True)
class AlignConfig:
    shrinkage: float = 0.005
    """Added to every direction of a covariance, as a share of its total variance."""
    source_images: float = 10.0
    """In a statistic of the target, the source counts as this many images a class."""
    shift_penalty: float = 4.0
    """How much to avoid the directions in which a class differs between the domains."""
    sharpness: float = 1.2
    """The factor on scores of unit variance, before a softmax."""
    neighbours: int = 4
    pull: Share = 0.5
    """The neighbours' part in an image's scores."""
    rounds: int = 5
    stray_beyond: float = 4.0
    """An image is left out if its squared distance from the rest is this many times the usual."""
    doubt_below: float = 0.1
    """The fit of the source's class shares, out of 1, at which they are half trusted."""
    steepness: float = 10.0
    """How fast that trust changes with the fit."""

    def __post_init__(self) -> None:
        for name in (
            "shrinkage",
            "source_images",
            "sharpness",
            "neighbours",
            "rounds",
            "stray_beyond",
        ):
            if getattr(self, name) <= 0:
                raise TrainingError(f"{name} must be more than zero")
