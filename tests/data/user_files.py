"""Making a user's files, and seeing what a loader made of them."""

import io
import re
import zlib
from pathlib import Path

import datasets
from PIL import Image


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def picture(seed):
    """A small PNG file that differs with `seed`."""
    colour = tuple(zlib.crc32(ascii(seed).encode()).to_bytes(4)[:3])
    return encoded(Image.new("RGB", (8, 8), colour))


def make(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(picture(name))


def table(labels, names=None, first=0, **columns):
    """A data set in the Hub's form, whose row n holds `picture(first + n)`."""
    images = [{"bytes": picture(first + row), "path": None} for row in range(len(labels))]
    dataset = datasets.Dataset.from_dict({"image": images, "label": labels, **columns})
    dataset = dataset.cast_column("image", datasets.Image())
    return dataset.cast_column("label", datasets.ClassLabel(names=names)) if names else dataset


def images(domain):
    return [domain.image(index) for index in range(len(domain))]


def labels(domain):
    return [domain.classes[label] for label in domain.labels]


def labelled_files(domain):
    return dict(zip((Path(path).name for path in images(domain)), labels(domain), strict=True))


def skipped(domain):
    return {Path(name).name: reason for name, reason in domain.skipped}


def files(domain):
    return [Path(path).name for path in images(domain)]


def listed(text, name="d/labels.csv"):
    """Write a table, and beside it each PNG file that it names."""
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    make(*(str(Path(name).parent / path) for path in re.findall(r"[\w./]+\.png", text)))
    return name
