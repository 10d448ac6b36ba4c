"""The images that a run copies, so that its report and its labelling page need no data."""

import base64
import io
import json
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from PIL import Image

from da_adapt.errors import UsageError
from da_backbones import ValueRange, decode, replacing
from da_data import Domain, draw_shots, read_each
from da_data.reading import file_digest

PICTURES, _INDEX = "pictures.zip", "index.json"
_COPIED_UP_TO_BYTES, _COPY_SIDE = 40_000, 384
_WHOLE, _WHOLE_UP_TO_BYTES = "whole", 16_000_000
_LOSSLESS_UP_TO = 64
_MOST_EXAMPLES, _EXAMPLES_A_CLASS, _EXAMPLE_SIDE = 1000, 3, 112
_SUFFIXES = {b"\x89PN": "png", b"\xff\xd8\xff": "jpeg"}


@dataclass(frozen=True)
class Pictures:
    """An image's id is the hash of its file, in hexadecimal."""

    archive: Path
    copies: Mapping[str, str]
    """Each copy's name in the archive, by id."""
    examples: list[list[str]]
    """For each class, some source pictures as `data:` addresses."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Where each image was when the run was made, by id."""
    value_range: ValueRange | None = None

    @classmethod
    def load(cls, run: Path) -> Self:
        """None at all, if the run could not store them."""
        empty = cls(run / PICTURES, {}, [])
        if not empty.archive.exists():
            return empty
        return cls(empty.archive, **json.loads(empty.member(_INDEX)))

    def member(self, name: str) -> bytes:
        try:
            return self._opened.read(name)
        except (zipfile.BadZipFile, KeyError) as error:
            raise UsageError(f"{self.archive} is damaged: {error}") from error

    def original(self, image: str) -> str | None:
        """Its path, if a file is still there."""
        name = self.names.get(image, "")
        return name if os.path.isfile(name) else None  # noqa: PTH113 - Path raises on long names.

    def shown(self, image: str, side: int) -> tuple[bytes, str]:
        """As `reduced`: from the original if that is unchanged, as it may show more."""
        if original := self._unchanged(image):
            return reduced(original, side, self.value_range, quality=88)
        if image not in self.copies:
            raise UsageError(f"{self.names.get(image, image)} has changed, or is gone")
        return reduced(self.member(self.copies[image]), side, None, quality=88)

    def kept(self, image: str) -> str | bytes | None:
        """The original's path if that is unchanged, or else any copy."""
        copy = self.copies.get(image)
        return self._unchanged(image) or (self.member(copy) if copy else None)

    def _unchanged(self, image: str) -> str | None:
        with suppress(OSError):
            if (original := self.original(image)) and file_digest(original).hex() == image:
                return original
        return None

    def whole(self, images: Sequence[str]) -> list[bytes] | None:
        """The very files of these images, if the run kept them all."""
        names = [f"{_WHOLE}/{image}" for image in images]
        return [*map(self.member, names)] if set(names) <= {*self._opened.namelist()} else None

    @cached_property
    def _opened(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.archive)


def save_pictures(
    run: Path,
    source: Domain | None,
    copied: Iterable[Domain],
    named: Iterable[Domain],
    whole: Iterable[Domain],
) -> None:
    """Store examples of `source`, the images of `copied`, and the places of those of `named`.

    Each domain of `whole` is stored exactly, if it is small.
    """
    names, copies, value_range = dict[str, str](), dict[str, str](), None
    for domain in named:
        for index, digest in enumerate(domain.digests):
            name, on_disk = domain.image_name(index), isinstance(domain.image(index), str)
            names.setdefault(digest.hex(), str(Path(name).absolute()) if on_disk else name)
    # A bare ZipInfo has a fixed date, so the same run gives the same bytes.
    with replacing(run / PICTURES) as unfinished, zipfile.ZipFile(unfinished, "w") as packed:
        for domain in copied:
            value_range = domain.value_range
            outcomes = read_each(domain, partial(_copy, value_range))
            for digest, copy in zip(domain.digests, outcomes, strict=True):
                # A file may have been changed or removed since training.
                if isinstance(copy, tuple) and copy[0] == digest and digest.hex() not in copies:
                    copies[digest.hex()] = f"{digest.hex()}.{copy[2]}"
                    packed.writestr(zipfile.ZipInfo(copies[digest.hex()]), copy[1])
        for image, content in {k: v for domain in whole for k, v in _if_small(domain)}.items():
            packed.writestr(zipfile.ZipInfo(f"{_WHOLE}/{image}"), content)
        listing = {
            "copies": copies,
            "examples": _examples(source) if source else [],
            "names": names,
        }
        packed.writestr(zipfile.ZipInfo(_INDEX), json.dumps(listing | {"value_range": value_range}))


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


def inline(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _copy(value_range: ValueRange | None, image: str | bytes) -> tuple[bytes, bytes, str]:
    """The original's hash, and the copy's content and format."""
    content = _content(image)
    kind = _SUFFIXES.get(content[:3])
    if kind and len(content) <= _COPIED_UP_TO_BYTES and not value_range:
        return file_digest(content), content, kind
    return file_digest(content), *reduced(content, _COPY_SIDE, value_range)


def _if_small(domain: Domain) -> list[tuple[str, bytes]]:
    files, size = [], 0
    for content in read_each(domain, _content):
        if isinstance(content, Exception) or (size := size + len(content)) > _WHOLE_UP_TO_BYTES:
            return []
        files.append((file_digest(content).hex(), content))
    return files


def _content(image: str | bytes) -> bytes:
    return Path(image).read_bytes() if isinstance(image, str) else image


def _examples(source: Domain) -> list[list[str]]:
    examples: list[list[str]] = [[] for _ in source.classes]
    if each := min(_EXAMPLES_A_CLASS, _MOST_EXAMPLES // len(examples)):
        drawn = draw_shots(source, each, seed=0)
        small = partial(reduced, side=_EXAMPLE_SIDE, value_range=source.value_range)
        for label, picture in zip(drawn.required_labels(), read_each(drawn, small), strict=True):
            if isinstance(picture, tuple):
                examples[label].append(inline(*picture))
    return examples
