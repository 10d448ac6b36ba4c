"""Times whole `da` commands on generated inputs, from tiny to large."""

import argparse
import io
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

from timing import time_command, time_python

_STEPS = 100
_COLUMNS = (
    *("check", f"adapt, {_STEPS} steps", "evaluate", "predict"),
    *("audit", "export", "`Classifier.predict`"),
)
_PREDICT_IN_PYTHON = """
import pathlib, sys
from da_backbones import Classifier
Classifier.from_pretrained(sys.argv[1]).predict(pathlib.Path(sys.argv[2]).glob("*/*"))
"""


class Size(NamedTuple):
    files: int
    classes: int
    width: int = 32
    height: int = 32


SIZES = {
    "100 files, 2 classes": Size(100, 2),
    "10,000 files, 10 classes": Size(10_000, 10),
    "100,000 files, 10 classes": Size(100_000, 10),
    "10,000 files, 1,000 classes": Size(10_000, 1000),
    "40 photographs of 12 megapixels": Size(40, 2, 4000, 3000),
}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the inputs whose name matches")
    only = parser.parse_args().only
    print(f"`da --help`: {time_command('--help').seconds:.2f} s\n")
    print(f"| Input | {' | '.join(_COLUMNS)} |\n{'| --- ' * (len(_COLUMNS) + 1)}|")
    for name, size in SIZES.items():
        if not re.search(only, name):
            continue
        with TemporaryDirectory() as folder:
            images, run = Path(folder, "images"), Path(folder, "run")
            write_files(images, size)
            costs = [
                time_command("check", images),
                time_command("adapt", images, images, "--steps", _STEPS, "--out", run),
                time_command("evaluate", run, images),
                time_command("predict", run, images),
                time_command("audit", run),
                time_command("export", run / "model", "--onnx", Path(folder, "model.onnx")),
                time_python("-c", _PREDICT_IN_PYTHON, run / "model", images),
            ]
        cells = (f"{cost.seconds:.1f} s, {cost.megabytes:,.0f} MB" for cost in costs)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
