"""`da check`: everything about the data that is worth knowing before training."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from da_adapt.read.inputs import Inputs
from da_adapt.read.memory import AnyData, domain_of
from da_adapt.read.pixels import readable_images, shades_in_words
from da_adapt.read.sheet import check_sheet_path, write_sheet
from da_data import DataError, Domain, match_classes, shared_images, some


def check(inputs: Inputs, target: AnyData | None, sheet: Path | None = None) -> Iterator[str]:
    if sheet:
        check_sheet_path(sheet)
    inputs = inputs.map(lambda _, domain: readable_images(domain))
    yield from inputs.summary(most=None)
    for role, domain in inputs:
        yield f"{role} pixel range: {shades_in_words(domain)}"
    if sheet:
        write_sheet(inputs, sheet)
        yield f"contact sheet: {sheet}"
    if inputs.target and inputs.source and (shared := shared_images(inputs.target, inputs.source)):
        yield f"{len(shared):,} target images are also in the source"
    for role, domain in inputs:
        if repeats := len(domain) - len(set(domain.digests)):
            yield f"{repeats:,} {role} images repeat another one byte for byte"
            yield from _contradictions(domain)

    counts = {role: domain.counts() for role, domain in inputs if domain.labels is not None}
    if target is not None:
        yield from _target_classes(target, inputs, counts)
    width = max(len(name) for name in ("class", *inputs.classes))
    yield ""
    yield "class".ljust(width) + "".join(f"{role:>9}" for role in counts)
    for name in inputs.classes:
        yield name.ljust(width) + "".join(f"{of.get(name, 0):>9,}" for of in counts.values())


def _contradictions(domain: Domain) -> Iterator[str]:
    """Copies of one file in two classes. Hashing has put copies next to each other."""
    if (labels := domain.labels) is None:
        return
    for i, j in pairwise(range(len(domain))):
        if domain.digests[i] == domain.digests[j] and labels[i] != labels[j]:
            yield f"  in two classes: {domain.image_name(i)} and {domain.image_name(j)}"


def _target_classes(
    target: AnyData, inputs: Inputs, counts: dict[str, dict[str, int]]
) -> Iterator[str]:
    """Training ignores a target's labels, but where it has any they show a mismatch early."""
    classes, owner = inputs.classes, "source" if inputs.source else "model"
    try:
        own = domain_of(target, "target").counts()
    except DataError:
        return
    if not (found := match_classes(own, classes)):
        return  # Its folders are dates or cameras, not classes.
    counts["target"] = {classes[position]: own[name] for name, position in found.items()}
    if absent := [name for name in classes if name not in counts["target"]]:
        yield f"only in the {owner}: {some(absent, len(absent))}"
    if extra := [name for name in own if name not in found]:
        yield f"only in the target: {some(extra, len(extra))}"
