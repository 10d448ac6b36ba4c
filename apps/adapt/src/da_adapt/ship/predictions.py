"""Using a trained model: `da evaluate` and `da predict`."""

import csv
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, TextIO

import torch
from torch import Tensor

from da_adapt.errors import UsageError
from da_adapt.read.pixels import misfit
from da_adapt.settings.own_code import built
from da_adapt.ship import cached
from da_backbones import Classifier, Device, ImageError, Precision, ValueRange, replacing
from da_backbones.classifier import View
from da_data import Augmentation, Data, Domain, Skipped, load_domain, may_be_a_picture
from da_data.loading import Stream, stream_images

# No flips: a mirrored digit or letter is another class, or none.
_TTA = Augmentation(zoom=0.08, shift=0.1)
_TTA_PAIRS = 4
_LOOKED_AHEAD = 20


def load_model(
    name: str, revision: str | None, factory: str | None = None, device: Device = "auto"
) -> Classifier:
    return Classifier.from_pretrained(
        name, revision=revision, encoder=built(factory), device=device
    )


def evaluate(
    model: Classifier, data: Data, precision: Precision = "auto", tta: bool = False
) -> dict[str, Any]:
    """Accuracies and skipped files. `tta` averages each image's probabilities over `tta_views`."""
    from da_adapt.judge.metrics import accuracies, told_apart  # `predict` starts without these.
    from da_adapt.read.inputs import without_other

    domain, other = without_other(load_domain(data, split="test"), model.classes)
    domain = domain.with_classes(model.classes, model.info.get("label_numbers"), of="model")
    with _reading(model, _value_range(model, domain)):
        kept, predicted, unfamiliar = _answers(model, domain, precision, tta)
        metrics = accuracies(predicted, torch.from_numpy(kept.required_labels()), model.classes)
        skipped = kept.skipped
        if other and model.familiarity is None:
            metrics["other"] = {"n": len(other)}
        elif other:
            other, _, theirs = _answers(model, other, precision, tta=False)
            metrics["other"], skipped = told_apart(unfamiliar, theirs), skipped + other.skipped
    return metrics | {"skipped": [entry._asdict() for entry in skipped]}


def _answers(
    model: Classifier, domain: Domain, precision: Precision, tta: bool
) -> tuple[Domain, Tensor, Tensor]:
    """The readable images, with each one's class and `unfamiliar` score."""
    lost: dict[int, str] = {}

    def lose(index: int, error: ImageError) -> None:
        lost[index] = domain.reason(index, error)

    images = map(domain.image, range(len(domain)))
    if tta:
        scored = model.assess(images, precision, lose, tta_views())
    else:
        scored = cached.assess(model, images, precision, lose)
    found = [(int(row.argmax()), unfamiliar or 0.0) for _, row, unfamiliar in scored]
    return domain.skip(lost), *map(torch.tensor, zip(*found, strict=True))  # type: ignore[return-value]


def in_models_range(model: Classifier, domain: Domain) -> Domain:
    return replace(domain, value_range=_value_range(model, domain))


def _value_range(model: Classifier, domain: Domain) -> ValueRange | None:
    """The range that the user gives, or else the model's, unless the images would be lost in it."""
    kept = model.preprocessing.value_range
    if not domain.value_range and (cause := misfit(domain, kept)):
        if model.format_version > 1:
            raise UsageError(cause)
        print(f"warning: {cause}", file=sys.stderr)  # It may have been trained on just such.
    return domain.value_range or kept


@contextmanager
def _reading(model: Classifier, value_range: ValueRange | None) -> Iterator[None]:
    own = model.preprocessing
    model.encoder.preprocessing = replace(own, value_range=value_range)
    try:
        yield
    finally:
        model.encoder.preprocessing = own


def tta_views() -> list[View]:
    """Small shifts and zooms in opposite pairs, the same for every image and on every run."""

    def view(seed: int, opposite: bool, pixels: Tensor) -> Tensor:
        def uniform(*shape: int) -> Tensor:
            draw = torch.rand(shape, generator=torch.Generator().manual_seed(seed))
            return (1 - draw if opposite else draw).to(pixels.device).expand(len(pixels), *shape)

        return _TTA(pixels, uniform)

    return [partial(view, seed, side) for seed in range(_TTA_PAIRS) for side in (False, True)]


def predict(
    model: Classifier,
    inputs: Sequence[str],
    out: Path | None,
    top: int,
    precision: Precision,
    max_error: float | None = None,
) -> int:
    """Write a CSV row for each image. Returns the number of pictures that could not be read."""
    top = min(top, len(model.classes))
    skipped: list[Skipped] = []
    sources = [_opened(model, name, skipped) for name in inputs]
    review = None
    if max_error is not None:
        from da_adapt.ship.review import Review  # It brings SciPy and Accelerate.

        review = Review.of(model, max_error)
    if review and review.obstacle:
        print(f"warning: {review.obstacle}", file=sys.stderr)
    rows = passed = 0
    with _output(out) as file:
        writer = csv.writer(file, lineterminator="\n")
        ranks = ("" if rank == 1 else f"_{rank}" for rank in range(1, top + 1))
        header = ["path", *(x for r in ranks for x in (f"label{r}", f"confidence{r}"))]
        header += ["unfamiliar"] * (model.familiarity is not None) + ["review"] * bool(review)
        writer.writerow(header)
        for value_range, alike in groupby(sources, key=lambda source: source.value_range):
            images = chain.from_iterable(source.images for source in alike)
            with _reading(model, value_range):
                for name, row, unfamiliar in _scored(model, images, precision, skipped):
                    cells = [as_text(name)]
                    for share, index in zip(*(x.tolist() for x in row.topk(top)), strict=True):
                        cells += [as_text(model.classes[index]), f"{share:.6f}"]
                    cells += [] if unfamiliar is None else [f"{unfamiliar:.6f}"]
                    if review:
                        passes = review.passes(float(row.max()), unfamiliar)
                        cells.append("false" if passes else "true")
                        passed += passes
                    writer.writerow(cells)
                    rows += 1
        for name, reason in skipped:
            print(f"skipped {name}: {reason}", file=sys.stderr)
        if rows == 0:
            raise UsageError(f"no readable images in {', '.join(inputs)}")
    if skipped:
        print(f"{rows:,} images predicted, {len(skipped):,} files skipped", file=sys.stderr)
    if review and not review.obstacle:
        print(review.summary(passed, rows), file=sys.stderr)
    return sum(map(may_be_a_picture, skipped))


def _opened(model: Classifier, name: str, skipped: list[Skipped]) -> Stream:
    """One input's images, with the range in which to read them."""
    stream = stream_images(name, skipped)
    for rule in stream.rules:
        print(f"{name}: {rule}", file=sys.stderr)
    if not (first := list(islice(stream.images, _LOOKED_AHEAD))):
        if not skipped and Path(name).is_dir():
            raise UsageError(f"no readable images in {name}")
        return stream
    sample = replace(Domain.of(name, [image for _, image in first]), value_range=stream.value_range)
    return Stream(chain(first, stream.images), _value_range(model, sample))


def _scored(
    model: Classifier,
    images: Iterator[tuple[str, str | bytes]],
    precision: Precision,
    skipped: list[Skipped],
) -> Iterator[tuple[str, Tensor, float | None]]:
    """Each readable image's name, probabilities and `unfamiliar`. The others join `skipped`."""
    names: dict[int, str] = {}

    def contents() -> Iterator[str | bytes]:
        for position, (name, image) in enumerate(images):
            names[position] = name
            yield image

    def lose(position: int, error: ImageError) -> None:
        name = names.pop(position)
        skipped.append(Skipped(name, str(error).removeprefix(f"{name}: ")))

    for position, row, unfamiliar in cached.assess(model, contents(), precision, lose):
        yield names.pop(position), row, unfamiliar


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    cell = cell.replace("\r", "\\r")  # Left unquoted by the csv module, it would start a new row.
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


@contextmanager
def _output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        yield sys.stdout
        return
    if path.exists():
        if not path.is_file():
            raise UsageError(f"{path} is not a regular file; --out takes the name of a CSV file")
        with path.open(encoding="utf-8-sig", errors="replace") as existing:
            first = existing.readline(100)
        if first and not first.startswith("path,label,confidence"):
            raise UsageError(f"{path} exists and does not hold predictions; choose another --out")
    with (
        replacing(path) as unfinished,
        unfinished.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        yield file
