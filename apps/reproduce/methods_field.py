"""Every trained method on the field suite, over the default backbone's features."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from da_adapt.fit.feeds import Feeds, PixelMemo
from da_adapt.fit.look import Look
from da_adapt.fit.plan import Planner
from da_adapt.fit.training import train
from da_adapt.judge.metrics import accuracies
from da_adapt.read.inputs import Inputs
from da_adapt.settings.request import Request
from da_adapt.settings.sections import flattened
from da_backbones import DEFAULT_BACKBONE
from da_data import draw_shots
from da_train import METHODS, Runtime
from field_cases import FOLDS
from field_data import FIELD, Pair
from study import Row, Study
from tables import Line, Results, markdown
from tasks import Catalogue, Split

SETTINGS = {"backbone": DEFAULT_BACKBONE, "batch_size": 64}
SHOTS = 3
ON_EVERY_FOLD = "tpn"
"""For docs/field.md, which sets it beside the default."""
APPLICABLE = {
    name + f", {SHOTS} shots" * ("shots" in kind.views): name
    for name, kind in METHODS.items()
    if not kind.needs_pixels
}
_PHOTOGRAPHS = Look(side=224, channels=3, grey_source=False)


def fold(find: Catalogue, seed: int, pair: Pair, shots: bool) -> Split:
    """The seed picks the fold."""
    source, target = (find(f"{pair.folder}/{name}") for name in (pair.source, pair.target))
    by_path = np.argsort([target.image_name(index) for index in range(len(target))])
    tested = np.s_[seed % FOLDS :: FOLDS]
    adapting = target.select(np.delete(by_path, tested))
    drawn = draw_shots(adapting, SHOTS, seed) if shots else None
    return Split(source, adapting, target.select(by_path[tested]), drawn)


@cache
def _feeds() -> Feeds:
    return Feeds(Runtime(), {})


@dataclass(frozen=True)
class UnsavedStudy(Study):
    """Keeps no model: loading and writing the backbone would take longer than the training."""

    def measure(
        self, row: Row, seed: int, out: Path, find: Catalogue, memo: PixelMemo, quiet: bool
    ) -> Line:
        inputs = Inputs.load(*row.domains(row.data(find, seed)))
        request = Request.of(row.method, {"baseline": False, "seed": seed, **row.settings})
        (one,) = Planner(request, inputs, _PHOTOGRAPHS).candidates(request.backbones)
        feed, encoder = _feeds().feed(one.settings, inputs), _feeds().encoder(one.settings)
        fitted = train(one.algorithm, encoder, feed, None, watch=False, checkpoint=None)
        said = fitted.head.cpu()(feed.run(fitted.network, "test")).argmax(1)
        found = accuracies(said, feed.labels["test"], inputs.classes)
        settings = {"method": row.method} | flattened(one.settings.nested())
        return {"accuracy": found["accuracy"], "n": found["n"], "settings": settings}


def tables(results: Results) -> dict[str, str]:
    pairs = [str(pair) for pair in FIELD]
    first = replace(results, lines=[line for line in results.lines if line["seed"] == 0])
    body = [[label, first.cell(label, *pairs), first.seconds(label, pairs)] for label in APPLICABLE]
    return {"means": markdown(["", "Field suite", "CPU s"], [row for row in body if row[1]])}


ROWS = [
    Row(
        label,
        str(pair),
        name,
        partial(fold, pair=pair, shots=label != name),
        FOLDS if name == ON_EVERY_FOLD else 1,
        SETTINGS,
    )
    for label, name in APPLICABLE.items()
    for pair in FIELD
]
STUDY = UnsavedStudy("methods_field", __doc__, ROWS, tables)

if __name__ == "__main__":
    raise SystemExit(STUDY.main())
