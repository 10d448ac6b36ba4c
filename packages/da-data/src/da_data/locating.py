"""Finding the files that a table names: by path, or else by name or id in the folders near it."""

import os
import re
import statistics
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from da_data.columns import Table
from da_data.errors import DataError
from da_data.files import all_named_like_images, named_like_an_image, walk
from da_data.names import class_key, some
from da_data.query import Query
from da_data.splits import role_of

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_IMAGE_FOLDER = re.compile(r"im(?:a?g|age)|photo|picture", re.IGNORECASE)
_NEARLY_ALL = 0.9

type File = tuple[str, tuple[str, ...]]
"""A path, and the names of the folders that hold it."""


def locate(table: Table, column: int, query: Query) -> list[str]:
    """Each row's path, which is empty where the row names no image, as in a row of totals."""
    written = [cell.replace("\\", "/") for cell in table.cells(column, None)]
    home = table.file.absolute().parent if table.file else Path()
    bases = [home, home.parent, Path.cwd()] if table.file else [home]
    if given := query.option("folder"):
        folders = [base / Path(given).expanduser() for base in bases]
        if not (bases := [folder for folder in folders if folder.is_dir()][:1]):
            raise DataError(f"{query.name}: there is no folder {folders[0]}")

    sample = [name for name in written[:: max(1, len(written) // 20)] if name]
    found = {str(b): sum(_is_file(_joined(str(b), name)) for name in sample) for b in bases}
    base = max(found, key=found.__getitem__)
    paths = _all_joined(base, written)
    if 2 * found[base] <= len(sample) and table.file:
        roots = bases if given else [home, *_image_folders_beside(table.file)]
        by_name = _by_name(table, column, written, roots, query)
        if sum(map(bool, by_name)) > sum(map(_is_file, paths)):
            query.note(f"images found by name in {_common_folder(by_name)}")
            return [
                path or (as_written if named_like_an_image(as_written) else "")
                for path, as_written in zip(by_name, paths, strict=True)
            ]
    if not all_named_like_images(written):
        paths = [path if named_like_an_image(path) or _is_file(path) else "" for path in paths]
    if sample and not any(paths):
        raise DataError(
            f"{table.name}: no image is called {some(sample, 3)}, as in its column "
            f"{table.header[column]!r}. Name the column or the images' folder, as in "
            f"{query.words('image=COLUMN')} or {query.words('folder=FOLDER')}"
        )
    return paths


def _is_file(path: str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path raises on over-long names.


def _all_joined(base: str, paths: list[str]) -> list[str]:
    text = "\n" + "\n".join(paths)
    if text.isascii() and not any(odd in text for odd in ("\n/", "./", "//", ":")):
        base = os.path.join(base, "")  # noqa: PTH118 - Plain relative paths, which is most.
        return [base + path for path in paths]
    return [_joined(base, path) for path in paths]


def _joined(base: str, path: str) -> str:
    joined = os.path.join(base, path)  # noqa: PTH118 - Path is five times slower.
    if "./" in path or "//" in path:
        joined = re.sub(r"(?<=[^/:])/(?:\.?/)+", "/", joined)
    if path.isascii():
        return joined
    # A keyboard types é as one character; files that came from a Mac spell it as two.
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(_is_file, (str(Path(base, form)) for form in forms)), joined)


def _image_folders_beside(file: Path) -> list[Path]:
    """As `images/` lies beside `annotations/`. All the folder above might be a whole disk."""
    home = file.absolute().parent
    near = [x for x in home.parent.glob("*/") if x != home]
    return sorted(x for x in near if _IMAGE_FOLDER.search(x.name) or x.name == file.stem)


def _common_folder(paths: Sequence[str]) -> str:
    return os.path.commonpath({path.rpartition(os.sep)[0] for path in paths if path})


def _by_name(
    table: Table, column: int, written: Sequence[str], roots: Sequence[Path], query: Query
) -> list[str]:
    parts = [_parts(name) for name in written]
    for root in roots:  # The table's own folder comes first, and usually has them.
        files = [(path, (root.name, *f.parts)) for f in walk(root, []) for path in f.images]
        candidates = _with_longest_tails(parts, _same_names(parts, files))
        if any(candidates):
            return _one_each(table, column, candidates, query)
    return [""] * len(written)


def _parts(written: str) -> list[str]:
    """The folders and name in a path from another machine, or in an address."""
    if "://" in written or written.startswith("/data/"):
        path, _, options = written.partition("?")
        written = unquote(options[2:] if options.startswith("d=") else path)
    return written.split("/")


def _same_names(parts: Sequence[list[str]], files: Sequence[File]) -> list[list[File]]:
    """For each row, the files with its name; failing that, with much the same name."""
    found: list[list[File]] = [[] for _ in parts]
    keys: tuple[Callable[[str], str], ...] = (str, _stem, _loosely)
    for key in keys:
        index = defaultdict(list)
        for file in files:
            index[key(file[0].rpartition(os.sep)[2])].append(file)
        for row, (*_, name) in enumerate(parts):
            if name and not found[row]:
                # Label Studio puts eight hexadecimal digits before an uploaded file's name.
                found[row] = index.get(key(name)) or index.get(
                    key(_UPLOAD_PREFIX.sub("", name)), []
                )
        if all(found):
            break
    return found


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if named_like_an_image(name) else name


def _loosely(name: str) -> str:
    """Without what spreadsheets and web forms change: zeros, case, spaces and brackets."""
    return re.sub(r"[^\w.-]", "", class_key(_stem(name).removesuffix(".0")).replace(" ", "_"))


def _with_longest_tails(parts: Sequence[list[str]], found: list[list[File]]) -> list[list[File]]:
    """Keep the files whose folders agree best with the path as written."""

    def tail(written: list[str], file: File) -> int:
        pairs = zip(reversed(written[:-1]), reversed(file[1]), strict=False)
        agree = [ours.casefold() == theirs.casefold() for ours, theirs in pairs]
        return [*agree, False].index(False)

    if all(len(written) == 1 for written in parts) or not any(found):
        return found
    tails = [[tail(p, file) for file in files] for p, files in zip(parts, found, strict=True)]
    # If cat/1.jpg is gone, dog/1.jpg must not stand in for it.
    usual = min(1, statistics.median_high(max(lengths) for lengths in tails if lengths))
    return [
        [file for file, length in zip(files, lengths, strict=True) if length == longest >= usual]
        for files, lengths in zip(found, tails, strict=True)
        for longest in [max(lengths, default=0)]
    ]


def _one_each(table: Table, column: int, found: list[list[File]], query: Query) -> list[str]:
    """Where files share a name, as train/1.jpg and test/1.jpg do, one rule must suit all rows."""
    if max(map(len, found)) > 1:
        rows = sum(map(bool, found))
        for narrowed in _narrowings(table, column, found):
            if max(map(len, narrowed)) == 1 and sum(map(len, narrowed)) >= _NEARLY_ALL * rows:
                found = narrowed
                break
        else:
            row = next(row for row, files in enumerate(found) if len(files) > 1)
            first, second = (file[0] for file in found[row][:2])
            raise DataError(
                f"{table.place(row)} could mean {first} or {second}. Write whole paths, or name "
                f"the folder as in {query.words(f'folder={Path(first).parent}')}"
            )
    return [files[0][0] if files else "" for files in found]


def _narrowings(table: Table, column: int, found: list[list[File]]) -> Iterator[list[list[File]]]:
    """By the folder that another cell names, or the table's name does, or that has the most."""
    folders = {file[1] for files in found for file in files}
    keys = {parts: {role_of(name) or class_key(name) for name in parts[1:]} for parts in folders}
    others = (table.cells(other, None) for other in range(len(table.header)) if other != column)
    for cells in (*others, [Path(table.name).stem] * len(found)):
        key = {cell: role_of(cell) or class_key(cell) for cell in set(cells)}
        pairs = zip(found, cells, strict=True)
        yield [[file for file in files if key[cell] in keys[file[1]]] for files, cell in pairs]
    counts = Counter(top for files in found for top in {file[1][:2] for file in files})
    (most, rows), *rest = counts.most_common(2)
    if rest and rest[0][1] < rows:
        yield [[file for file in files if file[1][:2] == most] for files in found]
