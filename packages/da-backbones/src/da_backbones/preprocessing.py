"""From a picture to the pixels that a network sees, the same in training and in prediction."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from da_backbones.errors import ModelError
from da_backbones.images import ImageSource, decode
from da_backbones.readings import ValueRange

MAX_IMAGE_SIZE = 2048


@dataclass(frozen=True)
class Preprocessing:
    """Resizes to a square of `size`. The encoder applies `mean` and `std`, on the device.

    `crop` is the share of the shorter side that a central square keeps; `None` stretches the
    whole picture instead. `value_range` gives the values of black and white in pictures of more
    than 8 bits; `None` goes by each file.
    """

    size: int
    channels: int = 3
    crop: float | None = None
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.5,)
    std: tuple[float, ...] = (0.5,)
    value_range: ValueRange | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_IMAGE_SIZE:
            raise ModelError(f"the image size must be 1 to {MAX_IMAGE_SIZE}, not {self.size}")
        if self.channels not in (1, 3):
            raise ModelError(f"channels must be 1 or 3, not {self.channels}")
        if self.interpolation.upper() not in Image.Resampling.__members__:
            raise ModelError(f"unknown interpolation {self.interpolation!r}")
        if self.value_range is not None:
            ends = tuple(map(float, self.value_range))  # JSON gives a list.
            if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
                raise ModelError(f"the value range must be a low and a high number, not {ends}")
            object.__setattr__(self, "value_range", ends)

    def __call__(self, source: ImageSource) -> NDArray[np.uint8]:
        """Return uint8 pixels of shape [size, size, channels]."""
        # Twice the final size leaves the resize enough pixels to hide JPEG's coarser scaling.
        image = decode(source, 2 * self.size, self.value_range)
        if self.channels == 1 and image.mode != "L":
            image = image.convert("L")
        resampling = Image.Resampling[self.interpolation.upper()]
        image = image.resize((self.size, self.size), resampling, box=self._box(*image.size))
        if self.channels == 3 and image.mode != "RGB":
            image = image.convert("RGB")
        return np.frombuffer(image.tobytes(), np.uint8).reshape(self.size, self.size, -1)

    def _box(self, width: int, height: int) -> tuple[float, float, float, float] | None:
        if self.crop is None:
            return None
        side = min(width, height) * min(self.crop, 1.0)
        left, top = (width - side) / 2, (height - side) / 2
        return left, top, left + side, top + side
