"""The one image decoder: whatever the file holds, out comes upright 8-bit grey or RGB."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from da_backbones.errors import ImageError

ImageSource = str | os.PathLike[str] | bytes | Image.Image

MAX_PIXELS = 175_000_000
DECODER_VERSION = 1
"""Raised whenever decoding or resizing changes a pixel, so that cached features expire."""

# An allow-list, because Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(source: ImageSource, at_least: int | None = None) -> Image.Image:
    """Return the picture in mode L or RGB, upright, with transparency laid over white.

    A JPEG file is decoded at the smallest size that keeps both sides `at_least` that long.
    """
    with _opened(source) as image:
        if at_least and image is not source:
            image.draft(None, (at_least, at_least))
        image.load()
        turn = _turn(image)
        picture = _eight_bit(image)
        return picture if turn is None else picture.transpose(turn)


def verify(source: ImageSource) -> tuple[int, int]:
    """Return the stored width and height, or raise `ImageError`. Much cheaper than `decode`."""
    with _opened(source) as image:
        size = image.size
        if image is source:
            return size
        if image.format == "PNG":
            image.verify()
        else:
            image.draft(None, (1, 1))
            image.load()
        return size


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    name = f"{os.fspath(source)}: " if isinstance(source, str | os.PathLike) else ""
    too_large = f"more than the limit of {MAX_PIXELS:,} pixels"
    try:
        if isinstance(source, Image.Image):
            yield source
            return
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise ImageError(name + too_large) from error
    except UnidentifiedImageError as error:
        raise ImageError(f"{name}not an image in a supported format") from error
    except Exception as error:  # Pillow's parsers raise almost any type on a damaged file.
        raise ImageError(f"{name}{getattr(error, 'strerror', None) or error}") from error


def _turn(image: Image.Image) -> Image.Transpose | None:
    if image.format == "PNG" and not {"exif", "xmp", "Raw profile type exif"} & image.info.keys():
        return None  # Asking costs as much as decoding a small PNG.
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken metadata does not make the pixels unusable.
        return None


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = _white(image, float(values.max()))
        return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _white(image: Image.Image, brightest: float) -> int:
    """Sixteen-bit files state their range. Floats and 32-bit integers show it by their values."""
    if image.mode.startswith("I;16") or (image.format == "PPM" and image.mode == "I"):
        return 65535
    # The factor leaves room for the overshoot of a sharpening filter.
    return next((white for white in (1, 255) if brightest < 2 * white), 65535)
