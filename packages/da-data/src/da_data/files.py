"""Walking a folder, and telling images from its other files."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from da_data.domain import Skipped

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".mpo", ".heic", ".heif", ".hif", ".dcm", ".dicom", ".ima"}
)
JSON_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})
TABLE_SUFFIXES = JSON_SUFFIXES | {".csv", ".tsv", ".txt", ".lst", ".parquet"}

_DOCUMENT_SUFFIXES = TABLE_SUFFIXES | {
    *(".md", ".html", ".xml", ".xmp", ".aae", ".yaml", ".yml", ".toml", ".ini", ".log", ".db"),
    *(".xlsx", ".xls", ".ods", ".docx", ".py", ".ipynb", ".sh", ".tfw", ".jgw", ".pgw", ".prj"),
}
_DOCUMENT_NAMES = frozenset({"readme", "license", "licence", "dicomdir"})
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
_HIDDEN, _DOCUMENT = "hidden or made by the system", "a document, not an image"
_NOT_WANTED = ("names no image", "repeats ", "is in no split", "not in a split")
_SUPPORTED = "JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF, PPM, HEIC or DICOM"


@dataclass
class Folder:
    path: str
    parts: tuple[str, ...]
    """The names of the folders that lead to it from the root."""
    images: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)


def walk(root: Path, skipped: list[Skipped]) -> Iterator[Folder]:
    """Each folder before its subfolders, in the order of their names."""
    return _walk(Folder(str(root), ()), skipped, frozenset())


def iterate_images(root: Path, skipped: list[Skipped]) -> Iterator[str]:
    """Every image beneath `root`, holding the names of one folder at a time."""
    return (path for folder in walk(root, skipped) for path in folder.images)


def named_like_an_image(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES


def all_named_like_images(paths: Iterable[str]) -> bool:
    return all(map(named_like_an_image, {path[-6:] for path in paths}))


def may_be_a_picture(skipped: Skipped) -> bool:
    """Whether the user may have meant it to be read, unlike `Thumbs.db` or `notes.txt`."""
    return not skipped.reason.startswith((_HIDDEN, _DOCUMENT, *_NOT_WANTED))


def _walk(folder: Folder, skipped: list[Skipped], ancestors: frozenset[str]) -> Iterator[Folder]:
    real = os.path.realpath(folder.path)
    if real in ancestors:
        skipped.append(Skipped(folder.path, "a link to a folder that contains it"))
        return
    try:
        with os.scandir(folder.path) as entries:
            ordered = sorted(entries, key=lambda entry: entry.name)
    except OSError as error:  # Such as a drive's lost+found.
        skipped.append(Skipped(folder.path, error.strerror or str(error)))
        return
    subfolders = []
    for entry in ordered:
        lower = entry.name.lower()
        suffix = lower[lower.rfind(".") :]
        if lower[0] == "." or lower in _SYSTEM_NAMES:
            skipped.append(Skipped(entry.path, _HIDDEN))
        # An entry's own tests raise for a link that leads in a circle, or somewhere forbidden.
        elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 - So does Path's.
            skipped.append(Skipped(entry.path, "a broken link"))
        elif not entry.is_file():
            if entry.is_dir():
                subfolders.append(Folder(entry.path, (*folder.parts, entry.name)))
            else:
                skipped.append(Skipped(entry.path, "not a regular file"))
        elif suffix in IMAGE_SUFFIXES:
            folder.images.append(entry.path)
        elif suffix in _DOCUMENT_SUFFIXES or lower in _DOCUMENT_NAMES:
            skipped.append(Skipped(entry.path, _DOCUMENT))
            if suffix in TABLE_SUFFIXES:
                folder.tables.append(entry.path)
        elif _is_dicom(entry.path):
            folder.images.append(entry.path)
        else:
            skipped.append(Skipped(entry.path, f"not named like a supported image ({_SUPPORTED})"))
    yield folder
    for subfolder in subfolders:
        yield from _walk(subfolder, skipped, ancestors | {real})


def _is_dicom(path: str) -> bool:
    """Scanners name their files IM0001 or 1.2.840.5, with no suffix."""
    if Path(path).suffix[1:].isalpha():
        return False
    try:
        with Path(path).open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False
