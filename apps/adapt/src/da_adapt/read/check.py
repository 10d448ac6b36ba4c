"""`da check`: everything about the data that is worth knowing before training."""

from collections.abc import Iterator
from itertools import pairwise

from da_adapt.read.inputs import Inputs
from da_backbones import verify
from da_data import Data, DataError, Domain, class_key, load_domain, readable, shared_images, some


def check(
    source: Data, target: "Data | None", shots: "Data | None", test: "Data | None"
) -> Iterator[str]:
    inputs = Inputs.load(source, target, shots, test).map(
        lambda _, domain: readable(domain, verify)
    )
    yield from inputs.summary(most=None)
    if inputs.target and (shared := shared_images(inputs.target, inputs.source)):
        yield f"{len(shared):,} target images are also in the source"
    for role, domain in inputs:
        if repeats := len(domain) - len(set(domain.digests)):
            yield f"{repeats:,} {role} images repeat another one byte for byte"
            yield from _contradictions(domain)

    counts = {role: domain.counts() for role, domain in inputs if domain.labels is not None}
    if target is not None:
        yield from _target_classes(target, inputs.source.classes, counts)
    width = max(len(name) for name in ("class", *inputs.source.classes))
    yield ""
    yield "class".ljust(width) + "".join(f"{role:>9}" for role in counts)
    for name in inputs.source.classes:
        yield name.ljust(width) + "".join(f"{of.get(name, 0):>9,}" for of in counts.values())


def _contradictions(domain: Domain) -> Iterator[str]:
    """Copies of one file in two classes. Hashing has put copies next to each other."""
    if (labels := domain.labels) is None:
        return
    for i, j in pairwise(range(len(domain))):
        if domain.digests[i] == domain.digests[j] and labels[i] != labels[j]:
            yield f"  in two classes: {domain.image_name(i)} and {domain.image_name(j)}"


def _target_classes(
    target: Data, classes: tuple[str, ...], counts: dict[str, dict[str, int]]
) -> Iterator[str]:
    """Training ignores a target's labels, but where it has any they show a mismatch early."""
    try:
        own = {class_key(name): (name, n) for name, n in load_domain(target).counts().items()}
    except DataError:
        return
    known = {class_key(name): name for name in classes}
    if not own.keys() & known.keys():
        return  # Its folders are dates or cameras, not classes.
    counts["target"] = {name: own[key][1] for key, name in known.items() if key in own}
    if absent := [name for key, name in known.items() if key not in own]:
        yield f"only in the source: {some(absent, len(absent))}"
    if extra := [name for key, (name, _) in own.items() if key not in known]:
        yield f"only in the target: {some(extra, len(extra))}"
