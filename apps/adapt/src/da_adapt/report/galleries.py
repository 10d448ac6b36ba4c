"""The images worth a look: those whose prediction changed, and the least confident."""

from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from da_adapt.judge.evidence import Comparison
from da_adapt.labelling import DEFAULT_IMAGES
from da_adapt.pages import inline_image
from da_data import read_each

if TYPE_CHECKING:
    from da_adapt.ship.outputs import Outcome

_TILES, _SIDE = 12, 160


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


def galleries(outcome: "Outcome") -> list[Gallery]:
    comparisons, classes = outcome.comparisons, outcome.feed.inputs.source.classes
    audited = {comparisons["target"].domain.digests[i] for i in outcome.audited[:DEFAULT_IMAGES]}

    def gallery(title: str, note: str, of: Comparison, chosen: list[int]) -> Gallery:
        made = Gallery(title, note, [], [])
        pictures = read_each(of.domain, lambda image: inline_image(image, _SIDE), chosen)
        for index, picture in zip(chosen, pictures, strict=True):
            if isinstance(picture, str):  # A file may have been removed since training.
                tiles = made.folded if of.domain.digests[index] in audited else made.tiles
                tiles.append(_tile(of, index, picture, classes))
        return made

    def sampled(title: str, what: str, of: Comparison, flags: Tensor) -> Gallery:
        # Images are ordered by hash, so the first are a fair sample.
        found = sorted(
            flags.nonzero()[:, 0].tolist(), key=lambda i: of.domain.digests[i] in audited
        )
        shown = f" A sample of {_TILES} is shown." if len(found) > _TILES else ""
        return gallery(
            title, f"{len(found):,} of {len(flags):,} {what}.{shown}", of, found[:_TILES]
        )

    made = []
    test, target = comparisons.get("test"), comparisons.get("target")
    if test and (changes := test.fixed_and_broken()):
        fixed, broken = changes
        made.append(sampled("Fixed", "test images went from wrong to right", test, fixed))
        made.append(sampled("Broken", "test images went from right to wrong", test, broken))
    if target and (changed := target.changed()) is not None:
        made.append(sampled("Changed", "target images were given another class", target, changed))
    if shown := target or test:
        note = (
            f"The {'target' if target else 'test'} images that {outcome.names['adapted']} is least "
            "sure of. Look for bad files, and for classes that the source lacks."
        )
        least = shown.adapted.confidence.argsort(stable=True)[:_TILES].tolist()
        made.append(gallery("Least confident", note, shown, least))
    return made


def _tile(of: Comparison, index: int, picture: str, classes: tuple[str, ...]) -> Tile:
    labels = of.domain.labels
    return Tile(
        picture,
        "/".join(PurePath(of.domain.image_name(index)).parts[-2:]),
        None if labels is None else classes[labels[index]],
        {
            model: (classes[int(given.labels[index])], float(given.confidence[index]))
            for model, given in of.by_model.items()
        },
    )
