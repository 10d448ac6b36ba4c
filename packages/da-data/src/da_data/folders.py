"""Folders of images. We scan them ourselves, as `imagefolder` guesses splits from file names."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from da_data.domain import Domain, Skipped
from da_data.errors import DataError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"}
    | {".ppm", ".pgm", ".pbm"}
)
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
_SPLITS = frozenset({"train", "test", "val", "valid", "validation"})


@dataclass
class _Folder:
    path: str
    images: list[str] = field(default_factory=list)
    subfolders: dict[str, str] = field(default_factory=dict)
    children: dict[str, "_Folder"] = field(default_factory=dict)
    """The subfolders that have an image somewhere beneath them."""

    def all_images(self) -> list[str]:
        return self.images + [p for child in self.children.values() for p in child.all_images()]


def read_folder(root: Path, labelled: bool, split: str, name: str) -> Domain:
    """Each subfolder is a class. Unlabelled folders may be flat or nested in any way."""
    skipped: list[Skipped] = []
    folder = _scan(str(root), skipped)
    # A lone folder of folders, such as Office-31's images/, is a wrapper and not a class.
    while len(folder.children) == 1 and not folder.images:
        (child,) = folder.children.values()
        if not child.children:
            break
        folder = child
    if _holds_splits(folder):
        folder = _split_of(folder, split)
    if not labelled:
        return Domain.of(name, folder.all_images(), skipped=skipped)
    if folder.images and not folder.children:
        raise DataError(f"{name} has no labels: put its images in one folder for each class")
    skipped += [Skipped(path, "not in a class folder") for path in folder.images]
    named = {entry.name for entry in skipped}
    skipped += [
        Skipped(path, "a folder with no images, so not a class")
        for label, path in folder.subfolders.items()
        if label not in folder.children and path not in named
    ]
    pairs = [(p, label) for label, child in folder.children.items() for p in child.all_images()]
    return Domain.of(name, [p for p, _ in pairs], [label for _, label in pairs], skipped=skipped)


def iterate_images(root: Path, skipped: list[Skipped]) -> Iterator[str]:
    """Every image beneath `root`, holding the names of one folder at a time."""
    return (path for folder in _walk(str(root), skipped, frozenset()) for path in folder.images)


def named_like_an_image(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES


def _scan(root: str, skipped: list[Skipped]) -> _Folder:
    folders = {folder.path: folder for folder in _walk(root, skipped, frozenset())}
    for folder in reversed(folders.values()):  # Children before their parents.
        below = ((name, folders[path]) for name, path in folder.subfolders.items())
        folder.children = {name: sub for name, sub in below if sub.images or sub.children}
    return folders[root]


def _walk(path: str, skipped: list[Skipped], ancestors: frozenset[str]) -> Iterator[_Folder]:
    folder = _Folder(path)
    real = os.path.realpath(path)
    if real in ancestors:
        skipped.append(Skipped(path, "a link to a folder that contains it"))
        yield folder
        return
    try:
        with os.scandir(path) as entries:
            ordered = sorted(entries, key=lambda entry: entry.name)
    except OSError as error:  # Such as a drive's lost+found.
        skipped.append(Skipped(path, error.strerror or str(error)))
        ordered = []
    for entry in ordered:
        lower, link = entry.name.lower(), entry.is_symlink()
        if lower.startswith(".") or lower in _SYSTEM_NAMES:
            skipped.append(Skipped(entry.path, "hidden or made by the system"))
        # An entry's own tests raise for a link that leads in a circle, or somewhere forbidden.
        elif link and not os.path.exists(entry):  # noqa: PTH110 - So does Path's.
            skipped.append(Skipped(entry.path, "a broken link"))
        elif entry.is_dir():
            folder.subfolders[entry.name] = entry.path
        elif not named_like_an_image(lower):
            skipped.append(Skipped(entry.path, "not named like a supported image"))
        elif not entry.is_file():
            skipped.append(Skipped(entry.path, "not a regular file"))
        else:
            folder.images.append(entry.path)
    yield folder
    for subfolder in folder.subfolders.values():
        yield from _walk(subfolder, skipped, ancestors | {real})


def _holds_splits(folder: _Folder) -> bool:
    # A class may be called train, as in VisDA, but not all of them are called like splits.
    return len(folder.children) > 1 and {name.lower() for name in folder.children} <= _SPLITS


def _split_of(folder: _Folder, split: str) -> _Folder:
    by_name = {name.lower(): child for name, child in folder.children.items()}
    if split not in by_name:
        raise DataError(
            f"{folder.path} holds the splits {', '.join(folder.children)}; point at one of them"
        )
    return by_name[split]
