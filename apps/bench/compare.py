"""Times us and the peers in turn on the same work, each in a new process, and records medians."""

import argparse
import compileall
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import default_path
import ours
import peers
from da_backbones import uses_bfloat16
from record import HERE, record
from timing import DEVICE, Scored, beside_a_busy_core, in_new_process, time_command
from work import field_pair, field_photos, office_photos

type Measure = Callable[[], float | Scored]


class Contest(NamedTuple):
    """Each of our `entries` against one peer."""

    table: str
    peer_name: str
    peer: Measure | None
    entries: dict[str, Measure]


def contests(folder: Path, images: int) -> dict[str, Callable[[], Contest]]:
    """By the work's name. Files are made only for the contests that run."""

    @cache
    def run() -> Path:
        time_command("adapt", *field_pair(), "--out", folder / "run")
        return folder / "run"

    def photographs(size: tuple[int, int] | None) -> Contest:
        files = field_photos(folder / str(size), images, size)
        entries: dict[str, Measure] = {
            "to features": partial(default_path.features, files),
            "`da predict`": partial(default_path.predict, files, run()),
        }
        return Contest(
            "default", "plain loop", partial(default_path.plain_features, files), entries
        )

    def busy(measure: Callable[[], float]) -> Contest:
        return Contest("busy", "idle", measure, {"": partial(beside_a_busy_core, measure)})

    return {
        f"{images} files of 256 pixels": partial(photographs, None),
        f"{images} photographs of 12 megapixels": partial(photographs, (4000, 3000)),
        "A field pair from cold, 637 images": lambda: Contest(
            "default", "plain loop, then skada", default_path.plain_pair, {"": default_path.pair}
        ),
        "One image, from the start of the process": lambda: Contest(
            "predict", "", None, {"": partial(default_path.predict_one, run())}
        ),
        f"`da adapt` on {images} photographs": lambda: busy(
            partial(default_path.small_run, field_photos(folder / "few", images))
        ),
        "`da adapt usps mnist`, LeNet, 200 steps of DANN": lambda: busy(
            partial(ours.digit_run, "--method=dann", "--backbone=lenet", "--steps=200")
        ),
        **dict(_training(folder)),
    }


def _training(folder: Path) -> Iterator[tuple[str, Callable[[], Contest]]]:
    default = "bfloat16" if uses_bfloat16("auto", DEVICE) else "float32"
    precisions = {default: "auto", "float32": "fp32"}
    contest, photos = partial(Contest, "training"), cache(partial(office_photos, folder / "office"))

    def in_each_precision(measure: Callable[..., float]) -> dict[str, Measure]:
        return {name: partial(measure, precision=value) for name, value in precisions.items()}

    def on_photos(peer: Callable[[Path], float], measure: Callable[..., float]) -> Contest:
        entries = in_each_precision(partial(measure, photos()))
        return contest("plain loop", partial(peer, photos()), entries)

    for method in ("dann", "dan"):
        entries = in_each_precision(partial(ours.digit_step, method, augment="none"))
        entries |= {"float32, through `da adapt`": ours.command_step} if method == "dann" else {}
        yield (
            f"{method} step",
            partial(contest, "skada", partial(peers.skada_step, method), entries),
        )
    for method in ("tpn", "dsne"):
        bare, whole = partial(ours.bare_step, method), partial(ours.digit_step, method)
        yield f"{method} step", partial(contest, f"bare step, {default}", bare, {default: whole})
    yield "ResNet-50 step", partial(on_photos, peers.plain_photo_step, ours.photo_step)
    yield "ResNet-50, predicting", partial(on_photos, peers.plain_predict, ours.predict)
    for size in (128, 4096):
        peer, loss = partial(peers.batch_hard_triplets, size), partial(ours.neighbour_loss, size)
        name = f"d-SNE loss, {size:,}"
        yield name, partial(contest, "pytorch-metric-learning", peer, {"float32": loss})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the work whose name matches")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--images", type=int, default=64, help="for the default backbone")
    options = parser.parse_args()
    for source in HERE.parents[1].glob("[ap]*/*/src"):  # As installing them would.
        compileall.compile_dir(source, quiet=1)

    with TemporaryDirectory() as folder:
        for work, prepare in contests(Path(folder), options.images).items():
            if re.search(options.only, work):
                _hold(work, prepare(), options.rounds)
    if re.search(options.only, "profile") and DEVICE.type == "cpu":
        for kind, share in in_new_process(ours.step_shares).items():
            record("profile", kind, share=round(share, 3))


def _hold(work: str, contest: Contest, rounds: int) -> None:
    turns = [*filter(None, [contest.peer]), *contest.entries.values()]
    times = [list(map(in_new_process, turns)) for _ in range(rounds)]
    medians = list(map(_median, zip(*times, strict=True)))
    theirs = medians.pop(0) if contest.peer else None
    for name, found in zip(contest.entries, medians, strict=True):
        row = f"{work}, {name}" if name else work
        record(contest.table, row, ours=found, peer=contest.peer_name, theirs=theirs, rounds=rounds)


def _median(rounds: Sequence[float | Scored]) -> dict[str, float]:
    found = [one._asdict() if isinstance(one, Scored) else {"seconds": one} for one in rounds]
    return {key: float(f"{statistics.median(one[key] for one in found):.4g}") for key in found[0]}


if __name__ == "__main__":
    main()
