"""Opening an image file with the library that reads it rightly."""

import importlib
import io
import math
import os
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from types import ModuleType
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin, TiffImagePlugin, UnidentifiedImageError

from da_backbones.errors import ImageError
from da_backbones.large_jpeg import LargeJpeg
from da_backbones.readings import Readings, common_range

type ImageSource = str | os.PathLike[str] | bytes | Image.Image

MAX_PIXELS = 175_000_000
MAX_JPEG_PIXELS = 300_000_000
"""Higher, as a JPEG file can be decoded at a reduced scale."""
HUGE_PIXELS = 50_000_000

# An allow-list, because Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_PNG_NOTES = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_GEOREFERENCE, _NO_DATA = {33550, 33922, 34264, 34735}, 42113
_MOST_BANDS = 32
_MAX_BYTES = 8 * MAX_PIXELS

_one_huge_picture = threading.Lock()


class Opened(NamedTuple):
    content: Image.Image | Readings
    """An 8-bit picture, which may not be loaded yet, or values of more bits."""
    stored_size: tuple[int, int]


def read[T](source: ImageSource, use: Callable[[Opened], T], at_least: int | None = None) -> T:
    """`use` of the opened picture. Any failure becomes an `ImageError` that names the file."""
    try:
        with ExitStack() as held:
            if isinstance(source, Image.Image):
                return use(_Reader(held).in_memory(source))
            if isinstance(source, bytes):
                return _read_file(io.BytesIO(source), use, at_least)
            return _read_file(held.enter_context(open(source, "rb")), use, at_least)  # noqa: PTH123
    except Exception as error:  # The parsers raise almost any type on a damaged file.
        name = f"{os.fspath(source)}: " if isinstance(source, str | os.PathLike) else ""
        raise ImageError(name + _reason(error)) from error


def orientation(image: Image.Image) -> int:
    if image.format == "PNG" and not {"exif", "xmp", "Raw profile type exif"} & image.info.keys():
        return 1  # Asking costs as much as decoding a small PNG.
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken metadata does not make the pixels unusable.
        return 1


def _read_file[T](file: IO[bytes], use: Callable[[Opened], T], at_least: int | None) -> T:
    try:
        with ExitStack() as held:
            return use(_Reader(held).file(file, at_least))
    except ValueError as error:
        # Pillow's limits on a PNG's notes are the whole process's, so they are not ours to raise.
        if "MAX_TEXT" not in str(error):
            raise
    return _read_file(_without_notes(file), use, at_least)


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"more than the limit of {MAX_PIXELS:,} pixels ({MAX_JPEG_PIXELS:,} for JPEG)"
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a supported format"
    if isinstance(error, MemoryError):
        return "not enough memory to decode it"
    text = getattr(error, "strerror", None) or str(error)
    return " ".join(text.split()) or f"damaged ({type(error).__name__})"


class _Reader:
    def __init__(self, held: ExitStack):
        self.held = held

    def file(self, file: IO[bytes], at_least: int | None) -> Opened:
        if opened := self._beyond_pillow(file):
            return opened
        image = _open(file)
        size = image.size
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            if image.width * image.height > MAX_JPEG_PIXELS:
                raise Image.DecompressionBombError
            halved = [side // 2 for side in size] if size[0] * size[1] > MAX_PIXELS else size
            if at_least or halved is not size:
                width, height = (min(side, at_least or side) for side in halved)
                image.draft(None, (width, height))
        self._admit(*image.size)
        return Opened(_content(image), size)

    def in_memory(self, image: Image.Image) -> Opened:
        # Until it is loaded, its file has the bits that Pillow would drop.
        unread = image.format in ("PNG", "TIFF") and getattr(image, "tile", None)
        file = getattr(image, "fp", None) if unread and image.tell() == 0 else None
        return (file and self._beyond_pillow(file)) or Opened(_content(image), image.size)

    def _beyond_pillow(self, file: IO[bytes]) -> Opened | None:
        file.seek(0)
        head = file.read(132)
        if head.endswith(b"DICM"):
            content = self._dicom(file)
        elif head.startswith(b"\x89PNG") and head[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):
            content = self._deep_colour_png(file)
        elif head.startswith(tuple(TiffImagePlugin.PREFIXES)) and not _plain_tiff(file, head):
            content = self._tiff(file)
        else:
            return None
        return Opened(content, content.size)

    def _admit(self, width: int, height: int, bytes_a_pixel: int = 4) -> None:
        """Refuse a picture from its header, and let threads hold one huge picture between them."""
        pixels = width * height
        if pixels > MAX_PIXELS:
            raise Image.DecompressionBombError
        if pixels * bytes_a_pixel > _MAX_BYTES:
            raise ValueError(f"its bands hold more than the limit of {_MAX_BYTES:,} bytes")
        if pixels * max(4, bytes_a_pixel) > 4 * HUGE_PIXELS:
            self.held.enter_context(_one_huge_picture)

    def _deep_colour_png(self, file: IO[bytes]) -> Readings:
        import imagecodecs

        image = _open(file)
        self._admit(*image.size, 8)
        file.seek(0)
        bands = imagecodecs.png_decode(file.read())
        alpha = None
        if bands.shape[2] in (2, 4):
            bands, alpha = bands[..., :-1], (bands[..., -1] >> 8).astype(np.uint8)
        return Readings(_colours(bands), _HIGH_BYTE, alpha=alpha, orientation=orientation(image))

    def _tiff(self, file: IO[bytes]) -> Readings:
        import tifffile

        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            shape, axes = page.shape, page.axes
            # An array [height, width, bands] that was saved as it is has a page for each row.
            stacked = tiff.series[0].shape if tiff.is_shaped and axes == "YX" else ()
            if whole := len(stacked) == 3 and stacked[2] <= min(_MOST_BANDS, min(stacked[:2]) / 2):
                shape, axes = stacked, "YXS"
            sides = dict(zip(axes, shape, strict=True))
            width, height = sides.pop("X"), sides.pop("Y")
            depth = math.prod(sides.values()) * np.dtype(page.dtype).itemsize
            self._admit(width, height, depth)
            stored = (tiff if whole else page).asarray(maxworkers=1).reshape(shape)
            bands = np.moveaxis(stored, [axes.index("Y"), axes.index("X")], [0, 1])
            return _tiff_readings(bands.reshape(height, width, -1), page)

    def _dicom(self, file: IO[bytes]) -> Readings:
        pixels = _extra("pydicom.pixels", "DICOM", "dicom", "pydicom python-gdcm")
        import pydicom

        file.seek(0)
        scan = pydicom.dcmread(file, stop_before_pixels=True)
        if "Rows" not in scan:
            raise ValueError("a DICOM file without a picture")
        self._admit(scan.Columns, scan.Rows)
        file.seek(0)
        values = pixels.pixel_array(file, index=0)
        kind = scan.PhotometricInterpretation
        if kind == "PALETTE COLOR":
            values = pixels.apply_color_lut(values, scan)[..., :3]
            return Readings(values, (0, np.iinfo(values.dtype).max))
        values = pixels.apply_modality_lut(values, scan)
        stated = (0, 255) if scan.BitsAllocated == 8 and values.max() <= 255 else None
        if stated and values.min() >= 0:
            values = values.astype(np.uint8)
        readings = Readings(values, stated, inverted=kind == "MONOCHROME1")
        # A scanner's values seldom fill their bits, and its window suits one reader's question.
        return replace(readings, stated=stated or common_range([readings.extent() or (0, 1)]))


_HIGH_BYTE = (127.5, 65407.5)
"""Keeps the high byte of 16-bit colour, as Pillow does and as stored models expect."""


def _open(file: IO[bytes]) -> Image.Image:
    file.seek(0)
    try:
        return Image.open(file, formats=_FORMATS)
    except (Image.DecompressionBombError, UnidentifiedImageError, OSError) as error:
        file.seek(0)
        head = file.read(12)
        file.seek(0)
        if head.startswith(b"\xff\xd8\xff") and isinstance(error, Image.DecompressionBombError):
            return LargeJpeg(file)
        if head[4:8] == b"ftyp" and head[8:] in _HEIC_BRANDS:
            image: Image.Image = _extra("pillow_heif", "HEIC", "heic", "pillow-heif").HeifImageFile(
                file
            )
            return image
        raise


def _extra(module: str, kind: str, extra: str, packages: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f"{kind} needs the `{extra}` extra: pip install {packages}") from error


def _content(image: Image.Image) -> Image.Image | Readings:
    if not (image.mode.startswith("I") or image.mode == "F"):
        return image
    sixteen_bits = image.mode.startswith("I;16") or (image.format == "PPM" and image.mode == "I")
    return Readings(
        np.asarray(image),
        (0, 65535) if sixteen_bits else None,
        inverted=getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0,
        orientation=orientation(image),
    )


def _plain_tiff(file: IO[bytes], head: bytes) -> bool:
    """Whether it is a picture for the eye, of the kinds that Pillow reads, or a sensor's bands."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(head[: 16 if head[2] == 43 else 8])
    file.seek(tags.next or 0)
    tags.load(file)
    names = ExifTags.Base
    kind, bands = tags.get(names.PhotometricInterpretation, 0), tags.get(names.SamplesPerPixel, 1)
    if kind not in (0, 1, 2):  # A palette, or inks.
        return True
    if max(tags.get(names.BitsPerSample, (1,))) > 8 or tags.get(names.SampleFormat, (1,))[0] != 1:
        return False
    if bands == 1:
        return not str(tags.get(names.ImageDescription)).startswith('{"shape"')
    others = bands - (3 if kind == 2 else 1)
    transparent = kind != 0 and tags.get(names.ExtraSamples) in ((1,), (2,), (999,))
    if kind == 2 and tags.get(names.ExtraSamples) == (2,):  # Its values must show what it is.
        return False
    return others == 0 or (others == 1 and transparent and not _GEOREFERENCE & tags.keys())


def _tiff_readings(bands: NDArray[Any], page: Any) -> Readings:
    unsigned = bands.dtype.kind in "ub" and page.bitspersample <= 16
    white = 2**page.bitspersample - 1 if unsigned else 1
    alpha = None
    if bands.shape[2] in (2, 4) and page.extrasamples in ((1,), (2,)):
        # Writers call any fourth band transparency. The real thing is mostly all or nothing.
        last = bands[..., -1]
        clear, solid = np.mean(last == 0), np.mean(last == white)
        if clear + solid > 0.5 and solid >= (1 - clear) / 10:
            bands, alpha = bands[..., :-1], (last * (255 / white)).round().astype(np.uint8)
    stated = _HIGH_BYTE if white == 65535 and page.photometric == 2 else (0, white)
    missing = page.tags.valueof(_NO_DATA)
    return Readings(
        _colours(bands),
        stated if unsigned else None,
        inverted=page.photometric == 0,
        missing=None if missing is None or white == 255 else float(missing),
        alpha=alpha,
        orientation=int(page.tags.valueof(ExifTags.Base.Orientation, 1)),
    )


def _colours(bands: NDArray[Any]) -> NDArray[Any]:
    """One band is grey. Otherwise red, green and blue are the first three, or two and the first."""
    if bands.shape[2] == 2:
        return bands[..., [0, 1, 0]]
    return bands[..., 0] if bands.shape[2] == 1 else bands[..., :3]


def _without_notes(png: IO[bytes]) -> IO[bytes]:
    png.seek(0)
    kept = io.BytesIO()
    kept.write(png.read(8))
    while len(header := png.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        if kind in _PNG_NOTES:
            png.seek(length + 4, os.SEEK_CUR)
        else:
            kept.write(header + png.read(length + 4))
    return kept
