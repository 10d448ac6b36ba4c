"""The images worth a look: those whose prediction changed, and the least confident."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from torch import Tensor

from da_adapt.judge.audit import DEFAULT_IMAGES, MOST_IMAGES
from da_adapt.judge.evidence import Comparison
from da_adapt.judge.outcome import Outcome
from da_adapt.read.inputs import Inputs
from da_adapt.run.candidate import EMBEDDED
from da_adapt.run.labels import Labels
from da_adapt.run.pictures import PICTURES, inline, reduced, save_pictures
from da_backbones import SMALL_NETWORKS
from da_train.risk import UNFAMILIAR_FROM

_TILES, _SIDE = 12, 160
_COPIED = {"target": MOST_IMAGES, "shots": MOST_IMAGES, "test": 200}
"""The first images of each role. They are ordered by hash, so those are a fair sample."""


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
    run, labels = outcome.run, Labels.load(outcome.run.path)
    pictures, classes, secret = run.pictures, run.classes, set[str]()
    if run.size("target"):
        asked = list(outcome.sample(labels).images)[: max(DEFAULT_IMAGES, labels.most_judged)]
        secret = set(asked) - labels.judging.keys()
    for title, note, of, rows, ranked in _kinds(outcome):
        ids = _ids(outcome, of)
        kept = [row for row in rows.tolist() if ids(row) in pictures.copies]
        if not ranked:
            kept.sort(key=lambda row: ids(row) in secret)
        gallery = Gallery(title, note, [], [])
        for row in kept[:_TILES]:
            copy = pictures.member(pictures.copies[image := ids(row)])
            tile = Tile(
                inline(*reduced(copy, _SIDE, None)),
                "/".join(PurePath(pictures.names[image]).parts[-2:]),
                None if of.truth is None else classes[of.labels[row]],
                {
                    model: (classes[given.labels[row]], float(given.confidence[row]))
                    for model, given in of.by_model.items()
                },
            )
            (gallery.folded if image in secret else gallery.tiles).append(tile)
        yield gallery


def keep_pictures(outcome: Outcome, inputs: Inputs) -> None:
    """Copy the images that the report shows, and those that a labeller may be asked about."""
    if (outcome.run.path / PICTURES).exists():
        return
    domains = {role: domain for role, domain in inputs if role in _COPIED}
    wanted = {role: set(range(min(_COPIED[role], len(d)))) for role, d in domains.items()}
    named = {role: set(range(min(EMBEDDED, len(d)))) for role, d in domains.items()}
    for _, _, of, rows, _ in _kinds(outcome):
        wanted[of.role].update(of.positions[rows[: 2 * _TILES]].tolist())
    named |= {role: at | named[role] if role == "target" else at for role, at in wanted.items()}
    copied, listed = (
        [domains[r].select(sorted(at)) for r, at in x.items()] for x in (wanted, named)
    )
    # `da label` trains a small network again, and could not find data that was only in memory.
    small = any(one.backbone in SMALL_NETWORKS for one in outcome.run.candidates.values())
    arguments = outcome.run.record["arguments"]
    whole = [domain for role, domain in inputs if small and inputs.target and not arguments[role]]
    save_pictures(outcome.run.path, inputs.source, copied, listed, whole)


def _ids(outcome: Outcome, of: Comparison) -> Callable[[int], str]:
    ids, positions = outcome.run.ids(of.role), of.positions.tolist()
    return lambda row: ids[positions[row]]


def _kinds(outcome: Outcome) -> Iterator[tuple[str, str, Comparison, Tensor, bool]]:
    """Each gallery's title and note, its rows in a comparison, and whether they are ranked."""
    test, target = (outcome.comparisons.get(role) for role in ("test", "target"))
    flagged = []
    if test and (changes := test.fixed_and_broken()):
        flagged.append(("Fixed", "went from wrong to right", test, changes[0]))
        flagged.append(("Broken", "went from right to wrong", test, changes[1]))
    if target and (changed := target.changed()) is not None:
        flagged.append(("Changed", "were given another class", target, changed))
    for title, what, of, flags in flagged:
        rows = flags.nonzero()[:, 0]
        cut = " Some are shown." * (len(rows) > _TILES)
        yield title, f"{len(rows):,} of {of.images} {what}.{cut}", of, rows, False
    if shown := target or test:
        note = f"The {shown.role} images that {outcome.adapted.name} is least sure of."
        yield "Least confident", note, shown, shown.adapted.confidence.argsort(stable=True), True
    if target:
        scores = outcome.adapted.outputs.unfamiliar["target"]
        if count := int((scores >= UNFAMILIAR_FROM).sum()):
            note = (
                f"{count:,} of {len(scores):,} target images are unlike the images that the model "
                "knows. Look for bad files, and for classes that it lacks."
            )
            yield (
                "Unfamiliar",
                note,
                target,
                scores.argsort(descending=True, stable=True)[:count],
                True,
            )
