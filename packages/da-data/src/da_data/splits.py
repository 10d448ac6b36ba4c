"""The usual names of splits, for folders, files and the cells of a column alike."""

import re
from collections.abc import Collection
from unicodedata import normalize

from da_data.names import class_key

_ROLES = {
    word: role
    for role, words in {
        "train": "train training trainval",
        "validation": "val valid validation validate validating dev",
        "test": "test testing holdout",
        "evaluation": "eval evaluation",
        "extra": "extra unlabeled unlabelled pred predict prediction inference",
    }.items()
    for word in words.split()
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLER = re.compile(r"(?:data)?(?:sets?)?$|(?:images?|imgs?|split|files)$")


def role_of(name: str) -> str | None:
    """`train` for Training, seg_train or train2017, and likewise for the other splits."""
    roles = {_ROLES[word] for word in _words(name) if word in _ROLES}
    return roles.pop() if len(roles) == 1 else None


def other_words(name: str) -> tuple[str, ...]:
    """What a name says besides its split: `tube` for test_tube, and nothing for test_images."""
    return tuple(word for word in _words(name) if word and word not in _ROLES)


def are_splits(names: Collection[str]) -> bool:
    """Whether all are named like splits. A train and a test tube are two classes."""
    if not all(map(role_of, names)):
        return False
    kinds = {(other_words(name), role_of(name)) for name in names}
    plain = {name for name in names if set(other_words(name)) <= {"public", "private"}}
    return len(plain) == len(names) or len({words for words, _ in kinds}) < len(kinds)


def matching(wanted: str, names: Collection[str]) -> list[str]:
    """The names that `wanted` means: itself, or else its role's plainest names."""
    if exact := [name for name in names if class_key(name) == class_key(wanted)]:
        return exact
    role = _ROLES.get(wanted.casefold())
    found = [name for name in names if role and role_of(name) == role]
    if not found and role in ("test", "validation"):
        found = [name for name in names if role_of(name) == "evaluation"]
    return [name for name in found if not other_words(name)] or found


def _words(name: str) -> list[str]:
    return [_FILLER.sub("", word.lower()) for word in _WORD.findall(normalize("NFKC", name))]
