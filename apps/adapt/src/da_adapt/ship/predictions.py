"""Using a trained model: `da evaluate` and `da predict`."""

import csv
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any, TextIO

import torch
from torch import Tensor

from da_adapt.errors import UsageError
from da_adapt.judge.metrics import accuracies
from da_backbones import Classifier, ImageError, Precision, replacing
from da_backbones.classifier import View
from da_data import Augmentation, Data, Skipped, load_domain
from da_data.loading import stream_images

# No flips: a mirrored digit or letter is another class, or none.
_TTA = Augmentation(zoom=0.08, shift=0.1)
_TTA_PAIRS = 4


def load_model(name: str, revision: str | None) -> Classifier:
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return Classifier.from_pretrained(name, revision=revision).to(device)


def evaluate(
    model: Classifier, data: Data, precision: Precision = "auto", tta: bool = False
) -> dict[str, Any]:
    """Accuracies and skipped files. `tta` averages each image's probabilities over `tta_views`."""
    domain = load_domain(data, split="test")
    domain = domain.with_classes(model.classes, model.info.get("label_numbers"))
    lost: dict[int, str] = {}

    def lose(index: int, error: ImageError) -> None:
        lost[index] = domain.reason(index, error)

    images = map(domain.image, range(len(domain)))
    scored = model.stream(images, precision, lose, tta_views() if tta else ())
    predicted = torch.tensor([int(row.argmax()) for _, row in scored])
    kept = domain.skip(lost)
    labels = torch.from_numpy(kept.required_labels())
    skipped = [entry._asdict() for entry in kept.skipped]
    return accuracies(predicted, labels, model.classes) | {"skipped": skipped}


def tta_views() -> list[View]:
    """Small shifts and zooms in opposite pairs, the same for every image and on every run."""

    def view(seed: int, opposite: bool, pixels: Tensor) -> Tensor:
        def uniform(*shape: int) -> Tensor:
            draw = torch.rand(shape, generator=torch.Generator().manual_seed(seed))
            return (1 - draw if opposite else draw).to(pixels.device).expand(len(pixels), *shape)

        return _TTA(pixels, uniform)

    return [partial(view, seed, side) for seed in range(_TTA_PAIRS) for side in (False, True)]


def predict(
    model: Classifier, inputs: Sequence[str], out: Path | None, top: int, precision: Precision
) -> int:
    """Write a CSV row for each image. Returns the number of images that could not be read."""
    top = min(top, len(model.classes))
    skipped: list[Skipped] = []
    sources = [stream_images(name, skipped) for name in inputs]
    named, unnamed = tee(pair for source in sources for pair in source)
    names = enumerate(name for name, _ in named)
    errors: dict[int, ImageError] = {}
    rows = unreadable = 0

    def name_at(position: int | None) -> str:
        """Advance to `position`, reporting the unreadable images on the way."""
        nonlocal unreadable
        for index, name in names:
            if index == position:
                return name
            reason = str(errors.pop(index)).removeprefix(f"{name}: ")
            print(f"skipped {name}: {reason}", file=sys.stderr)
            unreadable += 1
        return ""

    with _output(out) as file:
        writer = csv.writer(file, lineterminator="\n")
        ranks = ("" if rank == 1 else f"_{rank}" for rank in range(1, top + 1))
        writer.writerow(["path", *(x for r in ranks for x in (f"label{r}", f"confidence{r}"))])
        images = (image for _, image in unnamed)
        for position, row in model.stream(images, precision, errors.__setitem__):
            cells = [as_text(name_at(position))]
            for probability, index in zip(*(part.tolist() for part in row.topk(top)), strict=True):
                cells += [as_text(model.classes[index]), f"{probability:.6f}"]
            writer.writerow(cells)
            rows += 1
        name_at(None)
        for name, reason in skipped:
            print(f"skipped {name}: {reason}", file=sys.stderr)
        if rows == 0:
            raise UsageError(f"no readable images in {', '.join(inputs)}")
    if unreadable or skipped:
        print(
            f"{rows:,} images predicted, {unreadable + len(skipped):,} files skipped",
            file=sys.stderr,
        )
    return unreadable


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    cell = cell.replace("\r", "\\r")  # Left unquoted by the csv module, it would start a new row.
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


@contextmanager
def _output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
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
