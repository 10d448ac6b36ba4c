"""The demo's data: digits drawn in matplotlib's fonts, and scikit-learn's handwritten digits."""

import io
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits

from da_data import Domain

_FONT_PATTERNS = ("DejaVuSans*.ttf", "DejaVuSerif*.ttf", "STIXGeneral*.ttf", "cm[brst]*10.ttf")
_SIDE, _DRAWN_SIDE = 28, 84
_TEST_IMAGES = 600


def demo_domains() -> tuple[Domain, Domain, Domain]:
    """The source, the unlabelled target, and handwritten digits held out from both."""
    digits = load_digits()
    images = [
        _png(Image.fromarray((x * (255 / 16)).round().astype(np.uint8))) for x in digits.images
    ]
    handwritten = Domain.of("handwritten digits", images, [str(label) for label in digits.target])
    order = np.random.default_rng(0).permutation(len(handwritten))
    target = handwritten.select(order[_TEST_IMAGES:]).without_labels()
    return _printed_digits(), target, handwritten.select(order[:_TEST_IMAGES])


def _printed_digits() -> Domain:
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    files = sorted(file for pattern in _FONT_PATTERNS for file in folder.glob(pattern))
    images, labels = [], []
    for file in files:
        if "Display" in file.name or file.name.startswith(
            "cmsy"
        ):  # These hold symbols, not digits.
            continue
        font = ImageFont.truetype(file, _DRAWN_SIDE)
        for digit in "0123456789":
            for stroke in (0, 1, 2):
                canvas = Image.new("L", (_DRAWN_SIDE, _DRAWN_SIDE))
                centre = (_DRAWN_SIDE / 2, _DRAWN_SIDE / 2)
                ImageDraw.Draw(canvas).text(centre, digit, 255, font, "mm", stroke_width=stroke)
                images.append(_png(canvas.resize((_SIDE, _SIDE))))
                labels.append(digit)
    return Domain.of("printed digits", images, labels)


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
