"""What a run keeps for a later audit: one archive, which needs nothing outside itself."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from PIL import Image

from da_adapt.errors import UsageError
from da_adapt.judge.evidence import images_compared
from da_adapt.judge.interval import Population
from da_adapt.judge.outcome import Outcome
from da_adapt.pages import inline_image, reduced
from da_adapt.read.inputs import Inputs
from da_adapt.run.saved import finished_metrics
from da_backbones import ValueRange, write_atomically
from da_data import Domain, draw_shots, read_each

FOLDER = "audit"
DEFAULT_IMAGES = 50
_ARCHIVE, _MANIFEST = "candidates.zip", "candidates.json"
_MOST_IMAGES = 200
_COPIED_UP_TO_BYTES = 128_000
_REDUCED_SIDE = 640
_EXAMPLES_UP_TO_CLASSES = 100
_EXAMPLE_SIDE = 80


class Disagreement(NamedTuple):
    name: str
    adapted: int
    baseline: int


@dataclass(frozen=True)
class Archive:
    key: str
    """Tells this audit's labels from another's."""
    classes: list[str]
    examples: list[str]
    """A source picture of each class, or none."""
    images: list[Disagreement]
    """In random order, so that the first few are a uniform sample too."""
    population: Population
    baseline_method: str
    handed_over_baseline: bool
    arguments: dict[str, str | None]
    """How the command line names the data of each role; `None` where it cannot."""

    @property
    def compared(self) -> str:
        return images_compared(self.population.compared, self.population.images, "target")

    @classmethod
    def load(cls, run: Path) -> Self:
        archive = run / FOLDER / _ARCHIVE
        if not archive.exists():
            finished_metrics(run)
            raise UsageError(
                f"{run} has nothing to audit: there is no {FOLDER}/{_ARCHIVE}, which a run writes "
                "when it has a TARGET, and a baseline beside the adapted model"
            )
        try:
            loaded = cls(**json.loads(kept_files(run, [_MANIFEST])[0]))
        except (TypeError, json.JSONDecodeError) as error:
            raise UsageError(f"{archive} was written by another version") from error
        images = [Disagreement(*image) for image in loaded.images]
        return replace(loaded, images=images, population=Population(*loaded.population))


def kept_files(run: Path, names: list[str]) -> list[bytes]:
    path = run / FOLDER / _ARCHIVE
    try:
        with zipfile.ZipFile(path) as archive:
            return [archive.read(name) for name in names]
    except (zipfile.BadZipFile, KeyError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error


def save_archive(outcome: Outcome, inputs: Inputs) -> None:
    """Keep a uniform sample of the distinct target images on which the two models disagree."""
    path, target = outcome.run.path / FOLDER / _ARCHIVE, outcome.comparisons.get("target")
    if path.exists() or not (inputs.target and target and "baseline" in target.by_model):
        return
    order = outcome.audited
    drawn, digests = order[:_MOST_IMAGES], inputs.target.digests[: len(target.adapted.classes)]
    classes = list(inputs.source.classes)
    key = hashlib.sha256(repr([classes, [digests[i] for i in drawn]]).encode()).hexdigest()[:6]
    tested = set(inputs.test.digests if inputs.test else ())
    arguments = {role: _argument(domain) for role, domain in inputs}

    images: list[Disagreement] = []
    file = io.BytesIO()
    # A bare ZipInfo has a fixed date, so the same run gives the same bytes.
    with zipfile.ZipFile(file, "w") as packed:
        for index, copy in zip(
            drawn,
            read_each(inputs.target, partial(_copy, inputs.target.value_range), drawn),
            strict=True,
        ):
            if isinstance(copy, Exception):
                continue  # Removed since training, which says nothing of either model.
            name = f"audit-{key}-{len(images) + 1:03}.{copy.suffix}"
            packed.writestr(zipfile.ZipInfo(name), copy.content)
            said = {model: int(given.labels[index]) for model, given in target.by_model.items()}
            images.append(Disagreement(name, **said))
            if not copy.exact and digests[index] in tested:
                # As a shot, a reduced copy would slip past the check for leaks into the test set.
                arguments["test"] = None
        if drawn and not images:
            raise UsageError(f"the images of {inputs.target.name} can no longer be read")
        archive = Archive(
            key,
            classes,
            _examples(inputs.source),
            images,
            Population(len(set(inputs.target.digests)), len(set(digests)), len(order)),
            outcome.metrics["baseline_method"],
            outcome.metrics["handed_over_baseline"],
            arguments,
        )
        packed.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(vars(archive)))
    write_atomically(path, file.getvalue())


class _Copy(NamedTuple):
    content: bytes
    suffix: str
    exact: bool


def _copy(value_range: ValueRange | None, image: str | bytes) -> _Copy:
    content = Path(image).read_bytes() if isinstance(image, str) else image
    if len(content) > _COPIED_UP_TO_BYTES or value_range:
        return _Copy(*reduced(content, _REDUCED_SIDE, value_range, quality=88), exact=False)
    with Image.open(io.BytesIO(content)) as picture:
        return _Copy(content, str(picture.format).lower(), exact=True)


def _examples(source: Domain) -> list[str]:
    if len(source.classes) > _EXAMPLES_UP_TO_CLASSES:
        return []
    drawn = draw_shots(source, 1, seed=0)
    by_class = drawn.required_labels().argsort().tolist()
    pictures = read_each(
        drawn, lambda image: inline_image(image, _EXAMPLE_SIDE, source.value_range), by_class
    )
    return [picture if isinstance(picture, str) else "" for picture in pictures]


def _argument(domain: Domain) -> str | None:
    if domain.public_name:
        return domain.name
    path = Path(domain.name).expanduser()
    on_disk = path.exists() or Path(str(path).partition("?")[0]).exists()
    return str(path.absolute()) if on_disk else None
