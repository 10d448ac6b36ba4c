"""Times whole `da` commands with the default backbone, on few and on many generated files.

The files' features are generated too, and put in the cache, as computing them would take hours.
"""

import argparse
import csv
import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from da_adapt.read.caches import image_cache
from da_backbones import (
    DEFAULT_BACKBONE,
    Architecture,
    Encoder,
    Route,
    backbone_named,
    fastest,
    weights_hash,
)
from da_data import fingerprinted, load_domain
from default_path import empty_cache
from record import SCALES, record
from timing import DEVICE, in_new_process, time_command

_CLASSES, _SIDE = 10, 96


class Size(NamedTuple):
    files: int
    classes: int
    width: int = 32
    height: int = 32


def write_files(folder: Path, size: Size, suffix: str = "jpeg") -> None:
    """One picture a class. A number after its end makes each file different."""
    random = np.random.default_rng(0)
    for label in range(size.classes):
        coarse = random.integers(256, size=(size.height // 8, size.width // 8, 3), dtype=np.uint8)
        picture = io.BytesIO()
        Image.fromarray(coarse).resize((size.width, size.height)).save(picture, suffix)
        (folder / str(label)).mkdir(parents=True)
        for number in range(size.files // size.classes):
            content = picture.getvalue() + f"{folder.name} {number}".encode()
            (folder / str(label) / f"{number}.{suffix}").write_bytes(content)


def write_domain(folder: Path, count: int, seed: int) -> None:
    write_files(folder, Size(count, _CLASSES, _SIDE, _SIDE))
    domain = fingerprinted(load_domain(str(folder)))
    backbone = backbone_named(fastest(DEFAULT_BACKBONE, "auto", DEVICE))
    encoder = Encoder(Architecture(backbone.name, None), backbone.preprocessing, pretrained=True)
    width, random = encoder.embedding.features, np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(size=(_CLASSES, width)) + random.normal(size=width)
    rows = centres[domain.required_labels()] + 5 * random.normal(size=(count, width))
    arithmetic = Route(encoder.to(DEVICE), "auto").arithmetic
    cache = image_cache(encoder, weights_hash(encoder.features), encoder.preprocessing, arithmetic)
    cache.put(dict(zip(domain.digests, rows.astype(np.float32), strict=True)))


def commands(folder: Path) -> Iterator[tuple[str, list[object]]]:
    """Each is run before the next is asked for."""
    source, target, run = folder / "source", folder / "target", folder / "run"
    yield "`da adapt`", ["adapt", source, target, "--out", run]
    yield "`da check --sheet`", ["check", source, target, "--sheet", folder / "sheet.png"]
    yield "`da predict`", ["predict", run, target]
    yield "`da evaluate`", ["evaluate", run, target]
    yield "`da drift`", ["drift", run, target]
    yield "`da report`", ["report", run]
    for command in ("label", "audit"):
        questions = folder / f"{command}.csv"
        yield f"`da {command} --out`", [command, run, "--images=30", "--out", questions]
        _answer(questions)
        yield f"`da {command} --labels`", [command, run, "--labels", questions]
    yield "`da predict --max-error`", ["predict", run, target, "--max-error=0.2"]
    yield "`da adapt --from`", ["adapt", target, "--from", run, "--out", folder / "again"]
    student = "--into=lenet", "--steps=20", "--out", folder / "student"
    yield "`da distil`, 20 steps of LeNet", ["distil", run, *student]


def _answer(questions: Path) -> None:
    with questions.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": Path(row["path"]).parent.name} for row in csv.DictReader(file)]
    with questions.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    costs: dict[str, list[tuple[float, int]]] = {}
    for count in SCALES:
        with empty_cache() as folder:
            for seed, role in enumerate(("source", "target"), 1):
                in_new_process(partial(write_domain, folder / role, count, seed))
            for name, arguments in commands(folder):
                cost = time_command(*arguments)
                print(count, name, cost, flush=True)
                rounded = round(cost.processor_seconds, 1), round(cost.megabytes)
                costs.setdefault(name, []).append(rounded)
    for name, found in costs.items():
        record("scale", name, costs=found)


if __name__ == "__main__":
    main()
