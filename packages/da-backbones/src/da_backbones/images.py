"""The one image decoder: whatever the file holds, out comes upright 8-bit grey or RGB."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from da_backbones.formats import HUGE_PIXELS, MAX_PIXELS, ImageSource, Opened, orientation, read
from da_backbones.readings import Readings, ValueRange

__all__ = ["DECODER_VERSION", "MAX_PIXELS", "ImageSource", "decode", "value_extent", "verify"]

DECODER_VERSION = 2
"""Raised whenever decoding or resizing changes a pixel, so that cached features expire."""

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PIXELS_A_STRIP = 2**21
_LEAST_REDUCED_SIDE = 2048
_NEARLY_WHITE = 228  # Above pure yellow, which shows on white.


def decode(
    source: ImageSource, at_least: int | None = None, value_range: ValueRange | None = None
) -> Image.Image:
    """Return the picture in mode L or RGB, upright, with transparency laid over a plain ground.

    A JPEG file or a huge picture may come out smaller, with both sides `at_least` that long.
    In a picture of more than 8 bits, `value_range` gives the values of black and white.
    """
    return read(source, partial(_picture, at_least=at_least, value_range=value_range), at_least)


def verify(source: ImageSource, value_range: ValueRange | None = None) -> tuple[int, int]:
    """Return the stored width and height, or raise the `ImageError` that `decode` would."""

    def size(opened: Opened) -> tuple[int, int]:
        _picture(opened, 1, value_range)
        return opened.stored_size

    return read(source, size, at_least=1)


def value_extent(source: ImageSource) -> ValueRange | None:
    """The lowest and highest value of a picture of more than 8 bits, for `common_range`."""

    def extent(opened: Opened) -> ValueRange | None:
        content = opened.content
        return content.extent() if isinstance(content, Readings) and content.deep else None

    return read(source, extent, at_least=1)


def _picture(opened: Opened, at_least: int | None, value_range: ValueRange | None) -> Image.Image:
    content = opened.content
    width, height = content.size
    factor = 1
    if at_least and width * height > HUGE_PIXELS:
        factor = max(1, min(width, height) // max(at_least, _LEAST_REDUCED_SIDE))
    if isinstance(content, Readings):
        value_range = content.checked_range(value_range if content.deep else None)
        picture = _by_strips(partial(content.rows, value_range=value_range), width, height, factor)
        turn = _UPRIGHT.get(content.orientation)
    else:
        content.load()
        turn = _UPRIGHT.get(orientation(content))
        if factor == 1:
            picture = _plain(content)
        else:
            picture = _by_strips(partial(_rows, content), *content.size, factor)
    if picture.has_transparency_data:
        picture = _on_a_ground(_plain(picture))
    return picture if turn is None else picture.transpose(turn)


def _plain(image: Image.Image) -> Image.Image:
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _rows(image: Image.Image, top: int, bottom: int) -> Image.Image:
    return _plain(image.crop((0, top, image.width, bottom)))


def _by_strips(
    rows: Callable[[int, int], Image.Image], width: int, height: int, factor: int
) -> Image.Image:
    """The picture at 1/`factor` of its size. Each whole copy on the way could take a gigabyte."""
    step = factor * max(1, _PIXELS_A_STRIP // (width * factor))
    strips = [rows(top, min(top + step, height)).reduce(factor) for top in range(0, height, step)]
    whole = Image.new(strips[0].mode, (strips[0].width, sum(strip.height for strip in strips)))
    for number, strip in enumerate(strips):
        whole.paste(strip, (0, number * step // factor))
    return whole


def _on_a_ground(picture: Image.Image) -> Image.Image:
    """White, unless all that is solid in the picture is white itself."""
    opacity = np.asarray(picture.getchannel("A"))
    if opacity.min() == 255:
        return picture.convert("RGB")
    solid = Image.fromarray(opacity > int(0.9 * opacity.max()))
    shades = picture.convert("L").histogram(solid)
    white = any(shades) and not any(shades[:_NEARLY_WHITE])
    ground = Image.new("RGBA", picture.size, "black" if white else "white")
    return Image.alpha_composite(ground, picture).convert("RGB")
