"""The images worth a look: those whose prediction changed, and the least confident."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from torch import Tensor

from da_adapt.judge.evidence import Comparison
from da_adapt.judge.outcome import Outcome
from da_adapt.labelling import DEFAULT_IMAGES
from da_adapt.pages import inline_image
from da_adapt.read.inputs import Inputs
from da_adapt.run.folder import read_json, write_json
from da_data import read_each

_TILES, _SIDE = 12, 160
_PICTURES = "pictures.json"


class Tile(NamedTuple):
    picture: str
    name: str
    truth: str | None
    predictions: dict[str, tuple[str, float]]
    """Each model's class and confidence."""


class Gallery(NamedTuple):
    title: str
    note: str
    tiles: list[Tile]
    folded: list[Tile]
    """Those that an audit asks about. Seeing their predictions first would spoil it."""


def galleries(outcome: Outcome) -> Iterator[Gallery]:
    kept, classes = read_json(outcome.run.path / _PICTURES), outcome.run.classes
    for title, note, of, folded_by_index in _chosen(outcome):
        gallery = Gallery(title, note, [], [])
        for index, folded in folded_by_index.items():
            if shown := kept.get(f"{of.role} {index}"):
                truth = None if of.truth is None else classes[of.truth[index]]
                said = {
                    model: (classes[given.labels[index]], float(given.confidence[index]))
                    for model, given in of.by_model.items()
                }
                tile = Tile(shown["picture"], shown["name"], truth, said)
                (gallery.folded if folded else gallery.tiles).append(tile)
        yield gallery


def keep_pictures(outcome: Outcome, inputs: Inputs) -> None:
    """Store the galleries' thumbnails, so that the report can be written without the data."""
    if (path := outcome.run.path / _PICTURES).exists():
        return
    kept = {}
    for _, _, of, chosen in _chosen(outcome):
        domain = dict(inputs)[of.role]
        pictures = read_each(
            domain, partial(inline_image, side=_SIDE, value_range=domain.value_range), list(chosen)
        )
        for index, picture in zip(chosen, pictures, strict=True):
            if isinstance(picture, str):  # A file may have been removed since training.
                name = "/".join(PurePath(domain.image_name(index)).parts[-2:])
                kept[f"{of.role} {index}"] = {"name": name, "picture": picture}
    write_json(path, kept)


def _chosen(outcome: Outcome) -> Iterator[tuple[str, str, Comparison, dict[int, bool]]]:
    """Each gallery's title, note and images, with whether an audit asks about each."""
    test, target = (outcome.comparisons.get(role) for role in ("test", "target"))
    digests = {of.role: outcome.run.digests(of.role) for of in (test, target) if of}
    audited = {digests["target"][index] for index in outcome.audited[:DEFAULT_IMAGES]}

    def marked(of: Comparison, indices: Tensor) -> dict[int, bool]:
        return {index: digests[of.role][index] in audited for index in indices.tolist()}

    flagged = []
    if test and (changes := test.fixed_and_broken()):
        flagged.append(("Fixed", "went from wrong to right", test, changes[0]))
        flagged.append(("Broken", "went from right to wrong", test, changes[1]))
    if target and (changed := target.changed()) is not None:
        flagged.append(("Changed", "were given another class", target, changed))
    for title, what, of, flags in flagged:
        found = marked(of, flags.nonzero()[:, 0])
        # Images are ordered by hash, so the first are a fair sample.
        first = {index: found[index] for index in sorted(found, key=found.__getitem__)[:_TILES]}
        cut = f" A sample of {_TILES} is shown." * (len(found) > _TILES)
        yield title, f"{len(found):,} of {of.images} {what}.{cut}", of, first
    if shown := target or test:
        note = (
            f"The {shown.role} images that {outcome.adapted.name} is least sure of. "
            "Look for bad files, and for classes that the source lacks."
        )
        least = shown.adapted.confidence.argsort(stable=True)[:_TILES]
        yield "Least confident", note, shown, marked(shown, least)
