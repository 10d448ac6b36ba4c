"""Shades of 0 to 255, saved as cameras, microscopes and scanners save them."""

import io

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image

from data.user_files import encoded


def scaled(shades, low, high, kind):
    values = low + shades / 255 * (high - low)
    return (values if np.issubdtype(kind, np.floating) else values.round()).astype(kind)


def png(values):
    return encoded(Image.fromarray(values))


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def dicom(values, kind="MONOCHROME2", compress=False, **elements):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.CTImageStorage
    scan.set_pixel_data(values, kind, bits_stored=12)
    scan.update(elements)
    if compress:
        scan.compress(pydicom.uid.RLELossless)
    file = io.BytesIO()
    scan.save_as(file, enforce_file_format=True)
    return file.getvalue()


def three(values):
    return np.dstack([values] * 3)


SENSORS = {
    "8 bits": lambda s: png(s),
    "8 bits in 16": lambda s: png(s.astype("u2")),
    "10 bits": lambda s: png(scaled(s, 0, 1023, "u2")),
    "12 bits": lambda s: tiff(scaled(s, 0, 4095, ">u2"), compression="lzw"),
    "12-bit colour PNG": lambda s: imagecodecs.png_encode(three(scaled(s, 0, 4095, "u2"))),
    "12-bit planes": lambda s: tiff(
        np.stack([scaled(s, 0, 4095, "u2")] * 3), photometric="rgb", planarconfig="separate"
    ),
    "16 bits": lambda s: png(scaled(s, 0, 65535, "u2")),
    "thermal counts": lambda s: png(scaled(s, 29300, 31100, "u2")),
    "kelvin": lambda s: tiff(scaled(s, 285, 315, "f4")),
    "decibels": lambda s: tiff(scaled(s, -32, -3, "f8")),
    "z-scores": lambda s: tiff(scaled(s, -1.5, 2.5, "f2")),
    "tiny floats": lambda s: tiff(scaled(s, 0, 3e-5, "f4")),
    "signed": lambda s: tiff(scaled(s, -900, 2000, "i2")),
    "white is zero": lambda s: tiff(255 - s, photometric="miniswhite"),
    "white is zero, 16 bits": lambda s: tiff(scaled(s, 65535, 0, "u2"), photometric="miniswhite"),
    "thirteen bands": lambda s: tiff(
        np.dstack([scaled(s, 0, 9000, "u2")] * 13), photometric="minisblack", planarconfig="contig"
    ),
    "CT": lambda s: dicom(scaled(s, 0, 2400, "u2"), RescaleSlope=1, RescaleIntercept=-1024),
    "X-ray": lambda s: dicom(scaled(s, 4095, 0, "u2"), "MONOCHROME1", compress=True),
    "white ink": lambda s: png(np.dstack([three(np.full_like(s, 255)), s])),
}


def save_again(source, folder, sensor):
    """The class folders of 8-bit PNG files in `source`, as that sensor would have saved them."""
    for file in source.glob("*/*.png"):
        content = SENSORS[sensor](np.asarray(Image.open(file)))
        suffix = ".png" if content[1:4] == b"PNG" else "" if b"DICM" in content[:132] else ".tif"
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / (file.stem + suffix)).write_bytes(content)
    return folder
