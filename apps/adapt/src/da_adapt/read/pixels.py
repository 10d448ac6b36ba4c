"""How a domain's files become pixels: its one range of values, and whether anything shows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from da_adapt.errors import UsageError
from da_backbones import Preprocessing, ValueRange, common_range, decode, value_extent, verify
from da_data import Domain, read_each, readable, with_option

_MEASURED, _LOOKED_AT = 128, 20
_A_DOMAIN_FROM = 4
_FLAT_WITHIN = 4
_MOST_BLANK = 0.9


def reader(preprocessing: Preprocessing, domain: Domain) -> Preprocessing:
    return replace(preprocessing, value_range=domain.value_range)


def readable_images(domain: Domain, indices: Sequence[int] | None = None) -> Domain:
    """Leave out the images, among `indices` if given, that cannot be decoded."""
    return readable(domain, partial(verify, value_range=domain.value_range), indices)


def measured_range(*domains: Domain) -> ValueRange | None:
    """The range of a sample of the images of more than 8 bits, if there are any."""
    found = (x for d in domains for x in read_each(d, value_extent, spread(d, _MEASURED)))
    return common_range([extent for extent in found if isinstance(extent, tuple)])


def shades_in_words(domain: Domain) -> str:
    ends = _shades(domain, domain.value_range)
    shades = f"shades {ends.min(initial=255)} to {ends.max(initial=0)} of 255 in a sample"
    if own := measured_range(domain):
        return f"values {in_words(own)}, which become {shades}"
    return f"8 bits; {shades}"


def misfit(domain: Domain, kept: ValueRange | None) -> str | None:
    """Why a model's range would make these images black or white, and the words to type."""
    own = measured_range(domain)
    if own is None or own == kept or (kept and len(domain) < _A_DOMAIN_FROM):
        return None
    ends = _shades(domain, kept)
    if kept:
        low, high = kept
        # A few dim images are no fault, but 12 bits that pass for 16 are.
        fits = ends.max(initial=0) > 255 / 12 or low > 0
        fits &= own[1] < high + 2 * (high - low)
    else:
        fits = np.ptp(ends) > 255 / 3 if len(ends) else False
    if fits and len(ends):
        return None
    known = f"values from {in_words(kept)}" if kept else "8-bit images"
    return (
        f"the images of {domain.name} have values from {in_words(own)}, but the model was made for "
        f"{known}. Give the values of black and white, as in "
        + with_option(domain.name, "range={:g}..{:g}".format(*own))
    )


def refuse_blank(domain: Domain) -> None:
    """Stop if nearly all images are flat, and of one shade: there is nothing to tell apart."""
    ends = _shades(domain, domain.value_range)
    if len(ends) < 2:
        return
    flat = np.abs(ends - np.median(ends, (0, 1))).max((1, 2)) <= _FLAT_WITHIN
    if flat.mean() < _MOST_BLANK:
        return
    advice = "Look at the files"
    if domain.value_range:
        advice = (
            f"Their values were read as {in_words(domain.value_range)}; if that is wrong, "
            f"give those of black and white, as in {with_option(domain.name, 'range=0..4095')}"
        )
    raise UsageError(f"the images of {domain.name} are nearly constant: all are blank. {advice}")


def in_words(value_range: ValueRange) -> str:
    return "{:g} to {:g}".format(*value_range)


def spread(domain: Domain, most: int) -> list[int]:
    """Positions throughout the domain."""
    count = min(most, len(domain))
    return [number * len(domain) // count for number in range(count)]


def _shades(domain: Domain, value_range: ValueRange | None) -> NDArray[np.uint8]:
    """The darkest and lightest of each colour in a sample of images: [images, 2, 3]."""

    def ends(image: str | bytes) -> NDArray[np.uint8]:
        picture = decode(image, 128, value_range).convert("RGB")
        return np.array(picture.getextrema(), np.uint8).T

    found = read_each(domain, ends, spread(domain, _LOOKED_AT))
    return np.array([outcome for outcome in found if isinstance(outcome, np.ndarray)], np.uint8)
