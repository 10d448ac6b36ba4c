import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from da_backbones import MAX_PIXELS, Classifier, ImageError, Preprocessing, decode, verify
from data.user_files import encoded

# Grey, so that every mode can hold it, and unlike itself under any turn or mirror.
SHADES = np.array([[20, 60, 100], [140, 180, 255]], np.uint8)
PIXELS = SHADES.repeat(16, 0).repeat(16, 1)
GREY = Image.fromarray(PIXELS)
DEEP = Image.fromarray(PIXELS.astype(np.uint16) * 257)
# Its white corner is transparent, over black.
SEE_THROUGH = Image.fromarray(np.dstack([PIXELS * (PIXELS < 255), ~(PIXELS // 255 * 255)]))

FILES = {
    **{kind: (GREY.convert("RGB"), kind, {}) for kind in ("PNG", "BMP", "TIFF", "GIF", "PPM")},
    **{kind: (GREY.convert("RGB"), kind, {"quality": 95}) for kind in ("JPEG", "WEBP", "AVIF")},
    "grey JPEG": (GREY, "JPEG", {"progressive": True}),
    "palette": (GREY.convert("RGB").quantize(8), "PNG", {}),
    "CMYK JPEG": (GREY.convert("CMYK"), "JPEG", {"quality": 95}),
    "CMYK TIFF": (GREY.convert("CMYK"), "TIFF", {}),
    **{f"16-bit {kind}": (DEEP, kind, {}) for kind in ("PNG", "TIFF", "PPM")},
    "32-bit TIFF of 8-bit values": (GREY.convert("I"), "TIFF", {}),
    "32-bit TIFF of 16-bit values": (DEEP.convert("I"), "TIFF", {}),
    "floats to 1": (Image.fromarray(PIXELS / np.float32(254.9)), "TIFF", {}),
    "floats to 255": (GREY.convert("F"), "TIFF", {}),
    "floats to 65535": (DEEP.convert("F"), "TIFF", {}),
    "grey and alpha": (SEE_THROUGH, "PNG", {}),
    "RGBA": (SEE_THROUGH.convert("RGBA"), "PNG", {}),
    "transparent GIF": (SEE_THROUGH.getchannel("L"), "GIF", {"transparency": 0}),
    "animation": (GREY, "GIF", {"save_all": True, "append_images": [ImageOps.invert(GREY)]}),
    "phone's MPO": (GREY, "MPO", {"save_all": True, "append_images": [ImageOps.invert(GREY)]}),
}


def distance(image):
    return np.abs(np.asarray(image.convert("L"), int) - PIXELS).max()


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_picture_and_prediction(form, model_folder):
    image, kind, options = FILES[form]
    file = encoded(image, kind, **options)
    assert distance(decode(file)) <= 4
    assert verify(file) == GREY.size
    found, expected = Classifier.from_pretrained(model_folder).probabilities([file, GREY])
    assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_exif_orientation_is_applied_once(kind):
    for orientation in range(1, 9):
        # Pillow's own transposition, by the opposite turn, gives what a camera would store.
        stored = GREY.copy()
        stored.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Path("photo").write_bytes(encoded(ImageOps.exif_transpose(stored), kind, exif=exif))
        with Image.open("photo") as opened:
            for source in ("photo", Path("photo").read_bytes(), opened):
                assert distance(decode(source)) <= 8, (orientation, type(source))


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\xff\xff\xff\x7f"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_broken_exif_leaves_the_picture_usable(kind, exif):
    assert distance(decode(encoded(GREY, kind, exif=exif))) <= 4


@pytest.mark.parametrize("read", [decode, verify])
@pytest.mark.parametrize(
    "content",
    [b"", b"<html>404</html>", encoded(GREY)[:-30], encoded(GREY, "JPEG")[:-10], None],
    ids=["empty", "web page", "cut PNG", "cut JPEG", "absent"],
)
def test_a_damaged_file_is_named(read, content):
    if content is not None:
        Path("bad.png").write_bytes(content)
    with pytest.raises(ImageError, match=r"^bad\.png: \w"):
        read("bad.png")


def test_a_format_that_needs_an_outside_program_is_refused():
    with pytest.raises(ImageError, match="supported format"):
        decode(encoded(GREY, "EPS"))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("height", [MAX_PIXELS // 10_000 + 1, 10**6])
def test_too_many_pixels_are_refused_from_the_header(height):
    file = encoded(GREY)
    header = b"IHDR" + struct.pack(">II", 10_000, height) + file[24:29]
    with pytest.raises(ImageError, match="limit of 175,000,000 pixels"):
        decode(file[:12] + header + zlib.crc32(header).to_bytes(4) + file[33:])


def test_a_large_jpeg_is_decoded_small_and_looks_the_same():
    large = GREY.resize((1200, 800))
    file = encoded(large, "JPEG")
    assert decode(file, at_least=56).size == (150, 100)
    assert np.abs(Preprocessing(28)(file).astype(int) - Preprocessing(28)(large)).max() <= 4
