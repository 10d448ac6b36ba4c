"""A contact sheet: some images of each domain and class, as a network will see them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from da_adapt.errors import UsageError
from da_adapt.read.inputs import Inputs
from da_adapt.read.pixels import reader, spread
from da_backbones import Preprocessing, replacing
from da_data import Domain, decode_all

SIDE, GAP, CAPTION = 96, 4, 20
_COLUMNS, _CLASSES, _UNLABELLED_ROWS = 10, 12, 3
_MARK = "Software", "da check"


def check_sheet_path(file: Path) -> None:
    """An earlier sheet may be replaced, but no other file: it could be one of the images."""
    if file.suffix.lower() != ".png":
        raise UsageError(f"--sheet takes the name of a PNG file, such as {file.stem}.png")
    if not file.exists():
        return
    if file.is_file():
        with suppress(OSError, ValueError), Image.open(file, formats=["PNG"]) as earlier:
            if _MARK in earlier.info.items():
                return
    raise UsageError(f"{file} exists and is not a contact sheet; choose another --sheet")


def write_sheet(inputs: Inputs, file: Path) -> None:
    rows = [row for role, domain in inputs for row in _rows(role, domain)]
    step, height = SIDE + GAP, CAPTION + SIDE + GAP
    sheet = Image.new("RGB", (GAP + _COLUMNS * step, len(rows) * height), "#c8d0dc")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for row, (caption, domain) in enumerate(rows):
        pen.text((GAP, row * height + 3), caption.encode(errors="replace").decode(), "black", font)
        _, pixels = decode_all(domain, reader(Preprocessing(SIDE), domain))
        for column, image in enumerate(pixels.permute(0, 2, 3, 1).numpy()):
            sheet.paste(Image.fromarray(image), (GAP + column * step, row * height + CAPTION))
    notes = PngImagePlugin.PngInfo()
    notes.add_text(*_MARK)
    with replacing(file) as unfinished:
        sheet.save(unfinished, "PNG", pnginfo=notes)


def _rows(role: str, domain: Domain) -> Iterator[tuple[str, Domain]]:
    if domain.labels is None:
        chosen = spread(domain, _UNLABELLED_ROWS * _COLUMNS)
        for start in range(0, len(chosen), _COLUMNS):
            yield role, domain.select(chosen[start : start + _COLUMNS])
        return
    for label in np.unique(domain.labels)[:_CLASSES]:
        members = domain.select(np.flatnonzero(domain.labels == label))
        yield f"{role}: {domain.classes[label]}", members.select(spread(members, _COLUMNS))
