"""Finding the same picture in two domains, even if it was saved again, converted or resized."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree

from da_backbones import ValueRange, decode
from da_data import Domain, read_each, shared_images

_THUMBNAIL, _COMPARED_SIDE = 5, 128
_NEIGHBOURS = 6
_THUMBNAIL_WITHIN, _PIXEL_WITHIN = 6, 20  # Shades of 255: on average, and at worst.
_SHARE_OF_DETAIL, _SHARE_OF_NEIGHBOURS = 0.09, 0.3


def copies(domain: Domain, of: Sequence[Domain]) -> dict[int, int]:
    """For each image of `domain` that one of `of` holds too, the position of that domain.

    All must be fingerprinted.
    """
    indices, thumbnails = _thumbnails(domain)
    found: dict[int, int] = {}
    for position, other in enumerate(of):
        found = dict.fromkeys(shared_images(domain, other), position) | found
        theirs, among = _thumbnails(other)
        tree, reach = KDTree(among), _THUMBNAIL_WITHIN * np.sqrt(among.shape[1])
        distances, _ = tree.query(thumbnails, distance_upper_bound=reach)
        for row in np.flatnonzero(np.isfinite(distances)):
            index = indices[row]
            near = [theirs[i] for i in tree.query(thumbnails[row], _NEIGHBOURS)[1] if i < tree.n]
            if index not in found and _is_copy(domain, index, other, near):
                found[index] = position
    return found


def _thumbnails(domain: Domain) -> tuple[list[int], NDArray[np.uint8]]:
    """The readable images' indices, and a row of a few pixels for each."""
    outcomes = read_each(domain, partial(_thumbnail, value_range=domain.value_range))
    rows = {index: row for index, row in enumerate(outcomes) if isinstance(row, bytes)}
    pixels = np.frombuffer(b"".join(rows.values()), np.uint8)
    return list(rows), pixels.reshape(-1, 3 * _THUMBNAIL**2)


def _thumbnail(image: str | bytes, value_range: ValueRange | None) -> bytes:
    return _resized(decode(image, 64, value_range), _THUMBNAIL).convert("RGB").tobytes()


def _is_copy(domain: Domain, index: int, other: Domain, near: Sequence[int]) -> bool:
    """Whether one of `near` differs from the image only as compression would make it differ.

    Two people's 1s, or two views from a fixed camera, can be as close as that. So the match must
    also be far closer than the next ones.
    """
    own = _picture(domain, index)
    typical = []
    for rank, theirs in enumerate(_picture(other, i) for i in near):
        if (own.size, own.tobytes()) == (theirs.size, theirs.tobytes()):
            return True
        # Half the size evens out the noise of compression.
        side = max(2, min(_COMPARED_SIDE, min(*own.size, *theirs.size) // 2))
        first, second = (np.asarray(_resized(p.convert("L"), side), float) for p in (own, theirs))
        detail = np.sqrt(sum(np.mean(np.diff(first, axis=axis) ** 2) for axis in (0, 1)))
        typical.append(np.sqrt(np.mean((first - second) ** 2)))
        alike = np.abs(first - second).max() <= _PIXEL_WITHIN
        if rank == 0 and not (alike and typical[0] < _SHARE_OF_DETAIL * detail):
            return False
    return len(typical) == 1 or typical[0] < _SHARE_OF_NEIGHBOURS * float(np.median(typical[1:]))


def _picture(domain: Domain, index: int) -> Image.Image:
    return decode(domain.image(index), 2 * _COMPARED_SIDE, domain.value_range).convert("RGB")


def _resized(picture: Image.Image, side: int) -> Image.Image:
    return picture.resize((side, side), Image.Resampling.BILINEAR)
