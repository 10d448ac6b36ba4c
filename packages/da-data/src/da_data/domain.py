"""A set of images, with or without labels. No image is opened until it is needed."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da_data.errors import DataError
from da_data.names import class_key, class_order, match_classes, some, tidy

MAX_CLASSES = 25_000

type Indices = NDArray[np.int64]


class Skipped(NamedTuple):
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Domain:
    """Rows of a store of images. Subsets share the store, so they cost only their indices."""

    name: str
    store: Sequence[str | bytes]
    """Paths, or the contents of image files."""
    rows: Indices
    labels: Indices | None = None
    classes: tuple[str, ...] = ()
    numbers: Mapping[str, str] = field(default_factory=dict)
    """The class name for each label number, where the data gives both."""
    skipped: tuple[Skipped, ...] = ()
    digests: tuple[bytes, ...] = ()
    """A hash of each image's file, once `fingerprinted` has read them."""
    public_name: str | None = None
    """A benchmark's name or a Hub id. Local paths may be private, so they have none."""
    value_range: tuple[float, float] | None = None
    """The values of black and white in its images of more than 8 bits, for the decoder."""
    rules: tuple[str, ...] = ()
    """How the files were understood, in words."""

    def __post_init__(self) -> None:
        if len(self.rows) == 0:
            first = f" ({self.skipped[0].name}: {self.skipped[0].reason})" if self.skipped else ""
            raise DataError(f"{self.name} has no usable images{first}")

    @classmethod
    def of(
        cls,
        name: str,
        store: Sequence[str | bytes],
        label_names: Sequence[str] | None = None,
        numbers: Mapping[str, str] | None = None,
        skipped: Iterable[Skipped] = (),
    ) -> Self:
        """Every image of `store`. Names that differ only in spacing or Unicode form are a class."""
        domain = cls(name, store, np.arange(len(store)), skipped=tuple(skipped))
        if label_names is None:
            return domain
        spelling = {label: tidy(label) for label in set(label_names)}
        classes = tuple(sorted(set(spelling.values()), key=class_order))
        if len(classes) > MAX_CLASSES:
            raise DataError(f"{name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
        order = {name: index for index, name in enumerate(classes)}
        number = {label: order[name] for label, name in spelling.items()}
        labels = np.fromiter(map(number.__getitem__, label_names), np.int64)
        return replace(domain, labels=labels, classes=classes, numbers=numbers or {})

    def __len__(self) -> int:
        return len(self.rows)

    def image(self, index: int) -> str | bytes:
        """A path, or the contents of an image file."""
        return self.store[int(self.rows[index])]

    def image_name(self, index: int) -> str:
        image = self.image(index)
        return image if isinstance(image, str) else f"{self.name}#{self.rows[index]}"

    def reason(self, index: int, error: Exception) -> str:
        """Why an image could not be read, without its name."""
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return text.removeprefix(f"{self.image_name(index)}: ")

    def required_labels(self) -> Indices:
        if self.labels is None:
            raise DataError(f"{self.name} has no labels")
        return self.labels

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.required_labels(), minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def select(self, indices: ArrayLike) -> Self:
        chosen = np.asarray(indices, dtype=np.int64)
        return replace(
            self,
            rows=self.rows[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            digests=tuple(self.digests[i] for i in chosen.tolist()) if self.digests else (),
        )

    def skip(self, reasons: Mapping[int, str]) -> Self:
        """Leave out the images at these indices, and remember why."""
        if not reasons:
            return self
        skipped = (Skipped(self.image_name(index), reason) for index, reason in reasons.items())
        noted = replace(self, skipped=(*self.skipped, *skipped))
        return noted.select(np.delete(np.arange(len(self)), list(reasons)))

    def without_labels(self) -> Self:
        return replace(self, labels=None, classes=(), numbers={})

    def without_empty_classes(self) -> Self:
        used, labels = np.unique(self.required_labels(), return_inverse=True)
        return replace(self, labels=labels, classes=tuple(self.classes[i] for i in used))

    def with_classes(
        self, classes: Sequence[str], numbers: Mapping[str, str] | None = None, of: str = "source"
    ) -> Self:
        """Number the labels as in `classes`, matching by name. `numbers` names bare numbers."""
        own = self.without_empty_classes()
        names: Sequence[str] = own.classes
        if len(match_classes(names, classes)) < len(names):
            names = [(numbers or {}).get(class_key(name), name) for name in names]
        index = match_classes(names, classes)
        # Of two classes here, such as a and A, only one can be the source's.
        shared = Counter(index.values())
        unknown = [
            name
            for name in names
            if name not in index or (shared[index[name]] > 1 and name not in classes)
        ]
        if unknown:
            spare = [name for at, name in enumerate(classes) if at not in shared]
            raise DataError(
                f"{self.name} has classes that the {of} lacks: {some(unknown)}. "
                f"The {of}'s are {some(classes)}"
                + f", of which {self.name} lacks {some(spare)}"
                * bool(spare and shared)
            )
        renumber = np.array([index[name] for name in names])
        return replace(own, labels=renumber[own.required_labels()], classes=tuple(classes))

    def fingerprint(self) -> str:
        """A hash of the images, their order and their labels."""
        labels = (
            b"" if self.labels is None else self.labels.tobytes() + ascii(self.classes).encode()
        )
        return hashlib.sha256(b"".join(self.digests) + labels).hexdigest()[:16]
