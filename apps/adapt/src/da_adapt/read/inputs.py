"""The domains of a run: loaded, matched by class name, and checked against each other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from da_adapt.errors import UsageError
from da_adapt.read.copies import copies
from da_adapt.read.memory import AnyData, domain_of
from da_adapt.read.pixels import in_words, measured_range, refuse_blank
from da_backbones import ValueRange
from da_data import (
    Domain,
    class_key,
    fingerprinted,
    joined,
    match_classes,
    shared_images,
    some,
)

HELD_OUT = ("test", "other")
"""The roles that nothing is fitted to."""
_OTHER = ("other", "others", "unknown")
_NAMED_IN_A_SUMMARY = 5


def without_other(test: Domain, classes: Sequence[str]) -> tuple[Domain, Domain | None]:
    """Part a test set from its `other/` images, unless that is one of `classes`."""
    known = match_classes(test.classes, classes)
    others = [i for i, x in enumerate(test.classes) if class_key(x) in _OTHER and x not in known]
    if not (flags := np.isin(test.required_labels(), others)).any():
        return test, None
    if flags.all():
        raise UsageError(f"{test.name} has only images of no known class; add some of the classes")
    other = replace(test.select(np.flatnonzero(flags)), skipped=(), rules=())
    return test.select(np.flatnonzero(~flags)), other.without_labels()


@dataclass(frozen=True)
class Inputs:
    source: Domain | None
    """Several sources are joined in it. A run that starts from a model may have none."""
    target: Domain | None = None
    """Never has labels."""
    shots: Domain | None = None
    test: Domain | None = None
    other: Domain | None = None
    """The test images that show none of the classes."""
    copies: int = 0
    """How many test images were left out, as training sees them with their labels."""
    sources: tuple[Domain, ...] = ()
    """Each of several, as it was joined."""
    model_classes: tuple[str, ...] = ()
    """The classes, where there is no source."""

    @classmethod
    def load(
        cls,
        source: AnyData | None,
        target: AnyData | None,
        shots: AnyData | None,
        test: AnyData | None,
        further: Sequence[AnyData] = (),
        model_classes: tuple[str, ...] = (),
        carried: Domain | None = None,
    ) -> Self:
        """`further` holds more sources, and `carried` an earlier run's labelled images."""
        # All are found before any is read through, so that a mistyped path fails at once.
        sources = [domain_of(data, "source") for data in (source, *further) if data is not None]
        if sources[1:]:
            first = sources[0].without_empty_classes()
            sources = [
                x.with_classes(first.classes, first.numbers, "first source") for x in sources
            ]
        found = cls(
            joined(sources) if sources else None,
            None if target is None else domain_of(target, "target", labelled=False),
            None if shots is None else domain_of(shots, "labelled target"),
            None if test is None else domain_of(test, "test", split="test"),
            sources=tuple(sources) if sources[1:] else (),
            model_classes=model_classes,
        )
        if found.test:
            known, other = without_other(found.test, found.classes)
            found = replace(found, test=known, other=other)
        matched = found.map(lambda _, domain: domain)._with_carried(carried)
        return matched.map(lambda _, domain: fingerprinted(domain))._ranged()._without_leaks()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.source.classes if self.source else self.model_classes

    @property
    def value_range(self) -> ValueRange | None:
        """The range that a model keeps: the new domain's, or else the source's."""
        return (self.target or self.shots or self.test or self.required_source()).value_range

    def required_source(self) -> Domain:
        if self.source is None:
            raise UsageError("this needs source images: give SOURCE before TARGET")
        return self.source

    def source_numbers(self) -> NDArray[np.intp]:
        """For each source image, which of several sources it is from."""
        ends = np.cumsum([len(domain) for domain in self.sources])
        return np.searchsorted(ends, self.required_source().rows, "right")

    def __iter__(self) -> Iterator[tuple[str, Domain]]:
        return ((role, domain) for role, domain in vars(self).items() if isinstance(domain, Domain))

    def map(self, change: Callable[[str, Domain], Domain]) -> Self:
        """Change each domain, then number all labels as the source's."""
        changed = {role: change(role, domain) for role, domain in self}
        classes, numbers, owner = self.model_classes, None, "model"
        if self.source:
            source = changed["source"] = changed["source"].without_empty_classes()
            classes, numbers, owner = source.classes, source.numbers, "source"
        if len(classes) < 2:
            name = self.source.name if self.source else "the model"
            raise UsageError(f"{name} has one class, {some(classes)}; a {owner} needs two or more")
        for role in changed.keys() & {"shots", "test"}:
            changed[role] = changed[role].with_classes(classes, numbers, owner)
        return replace(self, **changed)  # type: ignore[arg-type]

    def _with_carried(self, carried: Domain | None) -> Self:
        """Where an image has a label from both, the new one counts."""
        if carried is None:
            return self
        carried, own = fingerprinted(carried), self.shots and fingerprinted(self.shots)
        known = match_classes(carried.classes, self.classes)
        wanted = [carried.classes[label] in known for label in carried.required_labels()]
        rows = np.setdiff1d(np.flatnonzero(wanted), shared_images(carried, own) if own else [])
        if not len(rows):
            return self
        carried = carried.select(rows).with_classes(self.classes)
        return replace(self, shots=joined([own, carried] if own else [carried]))

    def _ranged(self) -> Self:
        """Give the source one range of values, and the new domain's images another."""
        new = {role: domain for role, domain in self if role != "source"}
        given = {domain.value_range for domain in new.values()} - {None}
        if len(given) > 1:
            raise UsageError("the target, its labelled images and the test set take one ?range=")
        of_source = (
            (self.source.value_range or measured_range(self.source)) if self.source else None
        )
        # Test images have a say only where no others show the new domain's values.
        of_new = (
            next(iter(given), None)
            or measured_range(*(domain for role, domain in new.items() if role not in HELD_OUT))
            or measured_range(*new.values())
            or of_source
        )
        ranged = self.map(
            lambda role, d: replace(d, value_range=of_new if role in new else of_source)
        )
        for _, domain in ranged:
            refuse_blank(domain)
        return ranged

    def _without_leaks(self) -> Self:
        """Drop test images that training sees with their labels, as they would flatter it."""
        if self.test is None:
            return self
        labelled = {"source": self.source, "labelled target": self.shots}
        seen = {role: domain for role, domain in labelled.items() if domain}
        found = copies(self.test, of=list(seen.values()))
        roles = {index: list(seen)[position] for index, position in sorted(found.items())}
        if len(roles) == len(self.test):
            kinds = " or ".join(dict.fromkeys(roles.values()))
            raise UsageError(f"every test image is also a {kinds} image; test on other ones")
        reasons = {index: f"also a {role} image, so not tested on" for index, role in roles.items()}
        return replace(self, test=self.test.skip(reasons), copies=len(roles))

    def identity(self) -> dict[str, str]:
        """What a resumed run must find unchanged."""
        found = {f"{role} data": f"{len(d):,} images, hash {d.fingerprint()}" for role, d in self}
        sizes = " + ".join(f"{len(domain):,}" for domain in self.sources)
        return found | ({"the sources' size": sizes} if sizes else {})

    def describe(self) -> dict[str, dict[str, Any]]:
        return {
            role: {
                "name": domain.name,
                "images": len(domain),
                "counts": None if domain.labels is None else domain.counts(),
                "skipped": [skipped._asdict() for skipped in domain.skipped],
            }
            for role, domain in self
        }

    def summary(self, most: int | None = _NAMED_IN_A_SUMMARY) -> Iterator[str]:
        """Counts, absent classes, skipped files and overlaps, a line each."""
        for role, domain in self:
            line = f"{role}: {len(domain):,} images in {domain.name}"
            counts = {} if domain.labels is None else domain.counts()
            if present := [count for count in counts.values() if count]:
                line += f"; {len(present):,} classes of {min(present):,} to {max(present):,} images"
            yield line
            yield from (f"  {rule}" for rule in domain.rules)
            if domain.value_range:
                yield f"  values from {in_words(domain.value_range)} become black to white"
            if absent := [name for name, count in counts.items() if count == 0]:
                yield f"  no images of {some(absent)}"
            if domain.skipped:
                yield f"  skipped {len(domain.skipped):,}:"
                yield from (f"    {name}: {reason}" for name, reason in domain.skipped[:most])
                if most is not None and len(domain.skipped) > most:
                    yield "    ... (metrics.json and `da check` name them all)"
        if self.copies:
            yield f"left out {self.copies:,} test images: copies of labelled training images"
        if self.test and self.target and (shared := shared_images(self.test, self.target)):
            yield f"{len(shared):,} test images are also in the target, where they have no labels"
