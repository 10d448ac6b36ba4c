"""What the report and the labelling page share: one file each, with everything inside."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from da_backbones import ValueRange, decode, write_atomically

_LOSSLESS_UP_TO = 64


def write_page(path: Path, package: str, template: str, **content: object) -> None:
    """Fill a file of `package`'s templates folder. Every value is escaped."""
    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader(__name__, ".")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    # A file's name need not be valid Unicode.
    write_atomically(
        path, environment.get_template(template).render(content).encode(errors="replace")
    )


def reduced(
    image: str | bytes, side: int, value_range: ValueRange | None, quality: int = 80
) -> tuple[bytes, str]:
    """A file of the picture alone, no larger than `side` and without metadata, and its format."""
    picture = decode(image, at_least=side, value_range=value_range).copy()
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    picture.info = {}
    kind = "png" if max(picture.size) <= _LOSSLESS_UP_TO else "jpeg"
    file = io.BytesIO()
    picture.save(file, kind, quality=quality)
    return file.getvalue(), kind


def inline_image(image: str | bytes, side: int, value_range: ValueRange | None = None) -> str:
    content, kind = reduced(image, side, value_range)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
