"""Pictures that a program holds as arrays or tensors."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from da_backbones.errors import ImageError
from da_backbones.formats import ImageSource

type Picture = ImageSource | NDArray[Any] | Tensor
type Pictures = Picture | Iterable[Picture]

_CHANNELS = (1, 3, 4)
_ROUNDING = 1e-3


def several(images: Pictures) -> Iterator[ImageSource]:
    """Each of one picture or of many. An array of three axes is one if it has channels."""
    if isinstance(images, np.ndarray | Tensor):
        alone = images.ndim == 2 or (images.ndim == 3 and _channel_axis(images) is not None)
    else:
        alone = isinstance(images, str | os.PathLike | bytes | Image.Image)
    many: Any = [images] if alone else images
    # A torch data set gives each image with its label.
    return (as_source(one[0] if isinstance(one, tuple) else one) for one in many)


def as_source(image: Picture) -> ImageSource:
    """An array becomes a PIL image: RGB in that order, from 0 to 255 or as floats from 0 to 1."""
    if isinstance(image, str | os.PathLike | bytes | Image.Image):
        return image
    if not isinstance(image, np.ndarray | Tensor):
        raise ImageError(f"expected a path, a PIL image or an array, not {type(image).__name__}")
    axis = _channel_axis(image) if image.ndim == 3 else None
    if image.ndim != 2 and axis is None:
        raise ImageError(
            f"an image has a height, a width and perhaps 1, 3 or 4 channels, not the shape "
            f"{list(image.shape)}" + ". For embeddings, use AdaptedClassifier" * (image.ndim == 1)
        )
    if isinstance(image, Tensor):
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)
    values = image if axis is None else np.moveaxis(image, axis, -1)
    values = values[..., 0] if values.shape[2:] == (1,) else values
    deep = values.dtype == np.uint16 and values.ndim == 2
    return Image.fromarray(np.ascontiguousarray(values if deep else _in_8_bits(values)))


def _channel_axis(image: NDArray[Any] | Tensor) -> int | None:
    """Where both ends would do, torch has its channels first and NumPy last."""
    ends = (0, -1) if isinstance(image, Tensor) else (-1, 0)
    return next((axis for axis in ends if image.shape[axis] in _CHANNELS), None)


def _in_8_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind in "bf" and low >= -_ROUNDING and high <= 1 + _ROUNDING:
        values = np.rint(255 * values.astype(np.float32).clip(0, 1))
    elif not (low >= 0 and high <= 255 and (values == values.astype(np.uint8)).all()):
        raise ImageError(
            f"an array's values run from {low:g} to {high:g}; give whole numbers from 0 to 255, or "
            "floats from 0 to 1. Leave out any Normalize, as each model applies its own"
        )
    return values.astype(np.uint8, copy=False)
