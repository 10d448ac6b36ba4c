"""Times us and the peers in turn on the same work, and prints the ratios of the medians."""

import argparse
import re
import statistics
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

import ours
import peers
from da_backbones import uses_bfloat16
from timing import DEVICE, in_new_process
from work import office_photos

_SKADA_STEPS = 3000


class Contest(NamedTuple):
    """Each of our `entries` against one peer. Every callable returns seconds."""

    peer_name: str
    peer: Callable[[], float]
    entries: dict[str, Callable[[], float]]


def skada_run() -> float:
    return _SKADA_STEPS * peers.skada_step("dann")


def contests(photos: Path) -> dict[str, Contest]:
    default = "bfloat16" if uses_bfloat16("auto", DEVICE) else "float32"
    precisions = {default: "auto", "float32": "fp32"}
    found = {}
    for method in ("dann", "dan"):
        step = partial(ours.digit_step, method, augment="none")
        entries = {name: partial(step, precision=value) for name, value in precisions.items()}
        found[f"{method} step"] = Contest("skada", partial(peers.skada_step, method), {**entries})
    for method in ("tpn", "dsne"):
        whole = partial(ours.digit_step, method)
        found[f"{method} step"] = Contest(
            f"bare step, {default}", partial(ours.bare_step, method), {default: whole}
        )
    found["U→M to 96.4%"] = Contest(
        f"{_SKADA_STEPS:,} × skada's DANN step",
        skada_run,
        {f"whole process, {default}": ours.whole_run},
    )
    found["ResNet-50 step"] = Contest(
        "plain loop",
        partial(peers.plain_photo_step, photos),
        {name: partial(ours.photo_step, photos, value) for name, value in precisions.items()},
    )
    found["ResNet-50 over Office-31"] = Contest(
        "plain loop",
        partial(peers.plain_predict, photos),
        {
            **{f"predict, {n}": partial(ours.predict, photos, v) for n, v in precisions.items()},
            f"features, {default}": partial(ours.extract_features, photos),
        },
    )
    for size in (64, 128, 512, 4096):
        found[f"d-SNE loss, {size:,}"] = Contest(
            "pytorch-metric-learning",
            partial(peers.batch_hard_triplets, size),
            {"float32": partial(ours.neighbour_loss, size)},
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the work whose name matches")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--every", type=int, default=16, help="use one in this many photographs")
    options = parser.parse_args()

    cpu = f"{torch.cpu.get_capabilities().get('cpu_name')}, {torch.get_num_threads()} threads"
    packages = ("torch", "skada", "pytorch-metric-learning")
    print(torch.cuda.get_device_name() if DEVICE.type == "cuda" else cpu, end="; ")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    print("\n| Work | Ours | Against | Theirs | Theirs ÷ ours |\n| --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as folder:
        for work, contest in contests(office_photos(Path(folder, "photos"), options.every)).items():
            if not re.search(options.only, work):
                continue
            turns = [contest.peer, *contest.entries.values()]
            rounds = [list(map(in_new_process, turns)) for _ in range(options.rounds)]
            theirs, *entries = map(statistics.median, zip(*rounds, strict=True))
            for name, seconds in zip(contest.entries, entries, strict=True):
                cells = (f"{work}, {name}", _time(seconds), contest.peer_name, _time(theirs))
                print(f"| {' | '.join(cells)} | {theirs / seconds:.2f} |", flush=True)


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


if __name__ == "__main__":
    main()
