"""Pictures of more than 8 bits, and the rule that maps a domain's values to a network's range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

ValueRange = tuple[float, float]
"""The values that become black and white."""

_USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_SAMPLED_SIDE = 256
_FAR = 3  # Tukey's "far out": this many spans beyond the bulk.
_MOST_CONTRAST = 8


@dataclass(frozen=True)
class Readings:
    """A sensor's values, of shape [height, width] or [height, width, 3]."""

    values: NDArray[Any]
    stated: ValueRange | None = None
    """The range that the file claims, for want of a measured one."""
    inverted: bool = False
    missing: float | None = None
    alpha: NDArray[np.uint8] | None = None
    orientation: int = 1

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    @property
    def deep(self) -> bool:
        """Eight bits are a picture already, whatever else the domain holds."""
        return self.values.dtype not in (np.uint8, np.bool_)

    def rows(self, top: int, bottom: int, value_range: ValueRange) -> Image.Image:
        """Some rows in 8 bits. Missing values count as the lowest."""
        low, high = value_range
        stored = self.values[top:bottom]
        values = stored.astype(np.result_type(stored, np.float32)).clip(low, high)
        values[~self._known(stored)] = low
        pixels = ((values - low) * (255 / (high - low))).round().astype(np.uint8)
        picture = Image.fromarray(255 - pixels if self.inverted else pixels)
        if self.alpha is not None:
            picture.putalpha(Image.fromarray(self.alpha[top:bottom]))
        return picture

    def extent(self) -> ValueRange | None:
        """The lowest and highest value, without hot pixels and fill values such as −9999.

        Those have few distinct values, however many pixels they cover, and lie far from the rest.
        """
        sample = self._sample()
        if sample.size == 0:
            return None
        distinct = np.unique(sample)
        trimmed = 1 + len(distinct) // 200
        if len(bulk := distinct[trimmed:-trimmed]) < 2:
            return float(distinct[0]), float(distinct[-1])
        low, high = _within_reach(distinct, bulk[0], bulk[-1])
        # A plain ground is one far value too, and what lies on it must not sink into it.
        ground = float(np.median(sample))
        if abs(ground - low) > _MOST_CONTRAST * (high - low):
            return low, high
        return min(low, ground), max(high, ground)

    def checked_range(self, value_range: ValueRange | None) -> ValueRange:
        """`value_range`, or else the file's own. Raises if the picture would be lost in it."""
        if value_range is None and self.stated:
            return self.stated
        sample = self._sample()
        low, high = value_range or (0, self._guessed_white())
        if sample.size == 0:
            return low, high
        if value_range:
            lost = sample.min() > 2 * high - low or sample.max() < 2 * low - high
        else:
            negative = sample < -0.05 * max(sample.max(), 0)
            lost = negative.mean() > 0.25 or np.median(sample) > 1.05 * high
        if lost:
            raise ValueError(
                f"its values, {sample.min():g} to {sample.max():g}, lie outside the range in use, "
                f"{low:g} to {high:g}"
            )
        return low, high

    def _guessed_white(self) -> int:
        brightest = float(self.values.max(initial=0, where=self._known(self.values)))
        # The factor leaves room for the overshoot of a sharpening filter.
        return next((white for white in (1, 255) if brightest < 2 * white), 65535)

    def _known(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        known: NDArray[np.bool_] = np.isfinite(values)
        return known if self.missing is None else known & (values != self.missing)

    def _sample(self) -> NDArray[np.float64]:
        down, across = (max(1, side // _SAMPLED_SIDE) for side in self.values.shape[:2])
        values = self.values[::down, ::across]
        return values[self._known(values)].astype(np.float64)


def common_range(extents: Sequence[ValueRange]) -> ValueRange | None:
    """One range for a domain, from the extents of its images. A few far-off images do not count."""
    if not extents:
        return None
    lows, highs = np.array(extents).T
    bulk = np.quantile(lows, 0.1, method="nearest"), np.quantile(highs, 0.9, method="nearest")
    low, high = _within_reach(np.concatenate([lows, highs]), *bulk)
    # A usual range does not vary with the sample, so two domains from one sensor agree.
    for white in _USUAL_WHITES:
        if low >= -0.02 * white and high <= 1.02 * white and high - low >= 0.75 * white:
            return 0.0, float(white)
    return (low, high) if low < high else (low, low + max(1.0, abs(low)))


def _within_reach(values: NDArray[np.float64], low: float, high: float) -> ValueRange:
    reach = _FAR * (high - low)
    near = values[(values >= low - reach) & (values <= high + reach)]
    return float(near.min()), float(near.max())
