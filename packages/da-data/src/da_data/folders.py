"""Folders of images. We scan them ourselves, as `imagefolder` guesses splits from file names."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from da_data.domain import Domain, Skipped
from da_data.errors import DataError
from da_data.files import Folder, walk
from da_data.names import class_key, domain_key, some
from da_data.query import NO_LABEL, UNLABELLED, Query, own_names
from da_data.sidecars import by_tables, is_metadata, labels_given, may_label
from da_data.splits import are_splits, other_words, role_of

_DATE = re.compile(r"(?:19|20)\d\d(?:[-_. ]?[01]\d(?:[-_. ]?[0-3]\d.*)?)?")
_SPLITS_WITHIN = 3

type Parts = tuple[str, ...]


class _Leaf(NamedTuple):
    """A folder that holds images."""

    folder: Folder
    levels: Parts
    """The names that lead to it, less those already taken for a wrapper, domain or split."""


type Tree = list[_Leaf]


def read_folder(root: Path, query: Query) -> Domain:
    folders = list(walk(root, query.skipped))
    tree = [_Leaf(folder, folder.parts) for folder in folders if folder.images]
    if not tree:
        return query.domain([])
    tree = _in_split(_in_domain(tree, folders, query), root, query)
    level = query.option("label") if query.location.label in ("folders", "subfolders") else None
    paths = [path for leaf in tree for path in leaf.folder.images]

    above = _ancestors([leaf.folder for leaf in tree])
    metadata = [x for f in folders if f.parts in above for x in f.tables if is_metadata(x)]
    if metadata and not level and (listed := by_tables(metadata, paths, query)):
        return query.domain(*listed)
    if not query.labelled:
        return query.domain(paths)

    shared = _shared(tree)
    beside = [x for f in folders if f.parts == shared[: len(f.parts)] for x in f.tables]
    tables = [] if level else may_label(beside)
    given = {table: labels for table in tables if (labels := labels_given(table, paths, query))}
    classed = _without_wrappers(_without_strays(tree))
    only_table = len(given) == 1 and len(_counts(classed, 0)) < 2
    if only_table and (listed := by_tables(list(given), paths, query)):
        return query.domain(*listed)
    if not classed:
        advice = f", or pass a table of labels such as {[*given, *tables][0]}" if tables else ""
        raise DataError(
            f"{query.name} has no labels: put its images in one folder for each class{advice}"
        )
    classed = _without_strays(_at_class_level(classed, level, query))
    for table, labels in given.items():
        _refuse_other_labels(table, labels, classed, query)
    _skip_others(tree, classed, "not in a class folder", query)
    _skip_empty_folders(classed, folders, query)
    return _by_class(classed, query)


def _ancestors(folders: list[Folder]) -> set[Parts]:
    """The folders themselves, and all that lead to them."""
    return {f.parts[:depth] for f in folders for depth in range(len(f.parts) + 1)}


def _shared(tree: Tree) -> Parts:
    """The deepest folder that holds all of the tree."""
    first, last = (end(leaf.folder.parts for leaf in tree) for end in (min, max))
    agree = [a == b for a, b in zip(first, last, strict=False)]
    return first[: [*agree, False].index(False)]


def _without_strays(tree: Tree) -> Tree:
    return [leaf for leaf in tree if leaf.levels]


def _without_wrappers(tree: Tree) -> Tree:
    """A lone folder of folders, such as Office-31's images/, is a wrapper and not a class."""
    while len({x.levels[:1] for x in tree}) == 1 and any(len(x.levels) > 1 for x in tree):
        tree = [_Leaf(folder, levels[1:]) for folder, levels in tree]
    return tree


def _counts(tree: Tree, depth: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    for folder, levels in tree:
        if len(levels) > depth:
            counts[levels[depth]] += len(folder.images)
    return counts


def _within(tree: Tree, depth: int, names: Collection[str]) -> Tree:
    """What lies beneath one of `names`, without that level."""
    return [
        _Leaf(folder, levels[:depth] + levels[depth + 1 :])
        for folder, levels in tree
        if len(levels) > depth and levels[depth] in names
    ]


def _in_domain(tree: Tree, folders: list[Folder], query: Query) -> Tree:
    if (wanted := query.pending("domain")) is None:
        return tree
    for depth in range(max(len(leaf.levels) for leaf in tree)):
        if names := {x for x in _counts(tree, depth) if domain_key(x) == domain_key(wanted)}:
            query.note(f"domain {query.option('domain')}: the folders of that name")
            return _within(tree, depth, names)
    if any(is_metadata(table) for folder in folders for table in folder.tables):
        return tree
    known = some(sorted(_counts(_without_wrappers(tree), 0))) or "none"
    raise DataError(f"{query.name}: no domain {wanted!r}; its folders are {known}")


def _in_split(tree: Tree, root: Path, query: Query) -> Tree:
    inner = _without_strays(_without_wrappers(_without_strays(tree)))
    for depth in range(_SPLITS_WITHIN):
        counts = _counts(inner, depth)
        # Further down, as in cat/train and cat/test, every folder must be one.
        every = len(counts) > 1 and all(len(x.levels) > depth for x in inner) and are_splits(counts)
        if every or (depth == 0 and _has_splits_among_others(inner)):
            chosen = query.choose_splits(counts, "folder")
            _skip_others(tree, inner, "not in a split's folder", query)
            if depth:
                return _within(inner, depth, chosen)
            # Each may have a wrapper of its own, as seg_train/seg_train has.
            each = (_without_wrappers(_within(inner, 0, [name])) for name in sorted(chosen))
            return [leaf for split in each for leaf in split]
    query.accept_own_split(*own_names(root), *_shared(tree))
    return tree


def _has_splits_among_others(tree: Tree) -> bool:
    """A class may be called train, as in VisDA, so one such name is not enough."""
    names = set(_counts(tree, 0))
    named = {name for name in names if role_of(name)}
    if len(set(map(role_of, named))) < 2:
        return False
    training = {name for name in named if role_of(name) == "train"}
    if len(_counts(_without_wrappers(_within(tree, 0, training)), 0)) < 2:
        return 2 * len(named) > len(names) and are_splits(named)
    plain_roles = {role_of(name) for name in named if not other_words(name)}
    return len(plain_roles) > 1 or 2 * len(named) >= len(names)


def _skip_others(tree: Tree, kept: Tree, reason: str, query: Query) -> None:
    placed = {leaf.folder.path for leaf in kept}
    others = (leaf.folder for leaf in tree if leaf.folder.path not in placed)
    query.skipped += [Skipped(path, reason) for folder in others for path in folder.images]


def _at_class_level(tree: Tree, level: str | None, query: Query) -> Tree:
    groups = defaultdict(list)
    for folder, levels in _without_strays(tree):
        groups[levels[0]].append(_Leaf(folder, levels[1:]))
    inner = {outer: _without_wrappers(group) for outer, group in groups.items()}
    # A lone domain's folder has been stepped through already.
    lone = all(len(levels) == 1 < len(folder.parts) for folder, levels in tree)
    if lone or (level or _class_level(inner, query)) == "folders":
        query.note("labels from the folders' names")
        return tree
    query.note(f"labels from the names of the subfolders of {some(list(inner), 4)}")
    return [leaf for group in inner.values() for leaf in group]


def _class_level(inner: dict[str, Tree], query: Query) -> str:
    """photo/cat and sketch/cat look just like cat/day and dog/day. Only a date is no class."""
    below = [leaf for group in inner.values() for leaf in group]
    names = _counts(below, 0)
    spread = Counter(key for x in inner.values() for key in {*map(class_key, _counts(x, 0))})
    recurring = sum(count for name, count in names.items() if spread[class_key(name)] > 1)
    images = sum(len(leaf.folder.images) for leaf in below)
    if len(spread) < 2 or 2 * recurring < images or all(map(_DATE.fullmatch, names)):
        return "folders"
    if all(map(_DATE.fullmatch, inner)):
        return "subfolders"
    raise DataError(
        f"{query.name} has the folders {some(list(inner), 4)}, and in them the same subfolders "
        f"{some(list(names), 4)}. If the subfolders are the classes, type "
        f"{query.words('label=subfolders')}, or for one domain alone "
        f"{query.words(f'domain={next(iter(inner))}')}. If the folders are, type "
        f"{query.words('label=folders')}"
    )


def _refuse_other_labels(table: str, labels: dict[str, str], tree: Tree, query: Query) -> None:
    pairs = {(x.levels[0], labels[p]) for x in tree for p in x.folder.images if p in labels}
    if len(pairs) > len({folder for folder, _ in pairs}):
        raise DataError(
            f"{table} labels the images of {query.name} otherwise than their folders "
            f"{some(sorted(_counts(tree, 0)), 4)} do. Pass that table, or take the folders' names "
            f"with {query.words('label=folders')}"
        )


def _skip_empty_folders(classed: Tree, folders: list[Folder], query: Query) -> None:
    parents = {folder.parts[: -len(levels)] for folder, levels in classed}
    filled = _ancestors([folder for folder in folders if folder.images])
    empty = (f for f in folders if f.parts not in filled and f.parts[:-1] in parents)
    query.skipped += [Skipped(f.path, "a folder with no images, so not a class") for f in empty]


def _by_class(tree: Tree, query: Query) -> Domain:
    paths: list[str] = []
    labels: list[str] = []
    for folder, (name, *_) in tree:
        if UNLABELLED.fullmatch(name):
            query.skipped += [Skipped(path, NO_LABEL) for path in folder.images]
        else:
            paths += folder.images
            labels += [name] * len(folder.images)
    return query.domain(paths, labels)
