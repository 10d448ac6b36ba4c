"""What a sample of the training images shows, for the plan to go by."""

import statistics
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from da_adapt.errors import UsageError
from da_adapt.read.inputs import HELD_OUT, Inputs
from da_adapt.read.pixels import reader
from da_backbones import Preprocessing, verify
from da_data import Domain, decode_all, draw_shots, read_each, sample

_LOOKED_AT = 64
_THUMBNAIL = Preprocessing(16)
_CLASSES, _IMAGES = 20, 600
_CLEAR_GAIN = 0.05


@dataclass(frozen=True)
class Look:
    side: int
    """The median shorter side, in the source or the target, whichever is less."""
    channels: int
    grey_source: bool

    @property
    def small(self) -> bool:
        """Whether a small network, which sees about 32 pixels a side, is worth a thought."""
        return self.side <= 64


def look_at(inputs: Inputs) -> Look:
    sides, colour = [], {}
    for role, domain in inputs:
        if role in HELD_OUT:
            continue
        outcomes = list(
            read_each(
                sample(domain, _LOOKED_AT, seed=0),
                partial(_side_and_colour, reader(_THUMBNAIL, domain)),
            )
        )
        seen = [outcome for outcome in outcomes if isinstance(outcome, tuple)]
        if not seen:
            raise UsageError(f"{domain.name} has no readable images ({outcomes[0]})")
        if role != "shots":  # They are too few to say what a domain is like.
            sides.append(statistics.median_high(side for side, _ in seen))
        colour[role] = any(coloured for _, coloured in seen)
    return Look(min(sides), 3 if any(colour.values()) else 1, not colour.get("source"))


def colour_tells_classes(source: Domain) -> bool:
    """Whether colour, brightness or contrast says more about the class than the pattern alone."""
    some_classes = source.select(np.flatnonzero(source.required_labels() < _CLASSES))
    each = _IMAGES // min(_CLASSES, len(source.classes))
    drawn, pixels = decode_all(draw_shots(some_classes, each, seed=0), reader(_THUMBNAIL, source))
    labels, images = torch.from_numpy(drawn.required_labels()), (pixels / 255).flatten(2)

    def accuracy(closeness: Tensor) -> float:
        nearest = closeness.fill_diagonal_(-torch.inf).argmax(1)
        return float((labels[nearest] == labels).float().mean())

    grey = images.mean(1)
    pattern = normalize(grey - grey.mean(1, keepdim=True))
    tones = torch.cat([images.mean(2), images.amin(2), images.amax(2)], 1)
    with_colour = max(accuracy(-torch.cdist(rows, rows)) for rows in (images.flatten(1), tones))
    return with_colour > accuracy((pattern @ pattern.T).abs()) + _CLEAR_GAIN


def _side_and_colour(thumbnail: Preprocessing, image: str | bytes) -> tuple[int, bool]:
    # JPEG leaves a few levels of tint on a grey picture.
    coloured = bool(np.ptp(thumbnail(image), axis=2).max() > 8)
    return min(verify(image, thumbnail.value_range)), coloured
