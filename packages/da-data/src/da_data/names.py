"""When two spellings name the same class."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence


def tidy(name: str) -> str:
    """Without differences that nobody can see: Unicode form and runs of spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def class_key(name: str) -> str:
    """The same for names that differ only in case, form, spacing, a full stop or leading zeros."""
    key = tidy(unicodedata.normalize("NFKD", name).casefold())
    key = key.removesuffix(".") or key  # Windows drops it from a folder's name.
    return key.lstrip("0") or "0" if key.isdecimal() else key


def domain_key(name: str) -> str:
    """Archives and Hub tables spell a domain in their own ways, such as `Real World`."""
    return "".join(filter(str.isalnum, class_key(name)))


def match_classes(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """The position in `classes` of each name that is there: as spelled, or else by `class_key`."""
    spelled = {tidy(name): position for position, name in enumerate(classes)}
    alike: dict[str, int | None] = {}
    for position, key in enumerate(map(class_key, classes)):
        alike[key] = None if key in alike else position
    found = ((name, spelled.get(tidy(name), alike.get(class_key(name)))) for name in names)
    return {name: position for name, position in found if position is not None}


def alike_names(names: Iterable[str]) -> list[list[str]]:
    """The groups of names that look different and have one `class_key`."""
    groups = defaultdict(set)
    for name in set(names):
        groups[class_key(name)].add(tidy(name))
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def class_order(name: str) -> tuple[bool, int, str, str]:
    """Numbers first, by value."""
    key = class_key(name)
    return not key.isdecimal(), len(key) if key.isdecimal() else 0, key, name


def some(names: Sequence[str], most: int = 8) -> str:
    """The first few of `names`, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
