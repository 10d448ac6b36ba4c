"""A run on photographs with no options, and the plain loop beside it. Each returns seconds."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import plain
from da_adapt.fit.choice import choose_network
from da_adapt.fit.feeds import Feeds
from da_adapt.fit.heap import keep_freed_memory
from da_adapt.fit.look import look_at
from da_adapt.fit.plan import Planner
from da_adapt.read.inputs import Inputs
from da_adapt.settings.request import SOLVED_BASELINE, Request
from da_adapt.ship import predictions
from da_train import Runtime
from timing import Scored, now, time_command
from work import field_pair


@contextmanager
def empty_cache() -> Iterator[Path]:
    before = os.environ.copy()
    with TemporaryDirectory() as os.environ["DA_CACHE"]:
        yield Path(os.environ["DA_CACHE"])
    os.environ.clear()
    os.environ.update(before)


def plain_features(files: Path) -> float:
    network, start = plain.siglip(), now()
    plain.features(network, files)
    return now() - start


def features(files: Path) -> float:
    """With the hashing, the checks, the conversion to int8 and the cache's writes."""
    keep_freed_memory()
    inputs, feeds = Inputs.load(files, None, None, None), Feeds(Runtime(), {})
    planner = Planner(Request.of(SOLVED_BASELINE, {}), inputs, look_at(inputs))
    (planned,) = planner.candidates([str(choose_network(planner, feeds).backbone)])
    feeds.encoder(planned.settings)
    with empty_cache():
        start = now()
        inputs = feeds.readable([planned.settings], Inputs.load(files, None, None, None))
        feeds.feed(planned.settings, inputs)
        return now() - start


def predict(files: Path, run: Path) -> float:
    keep_freed_memory()
    model = predictions.load_model(str(run), None)
    with empty_cache() as folder:
        start = now()
        predictions.predict(model, [str(files)], folder / "labels.csv", 1, "auto")
        return now() - start


def plain_pair() -> Scored:
    start = now()
    printed = subprocess.check_output([sys.executable, plain.__file__, *field_pair()])
    return Scored(now() - start, float(printed))


def pair() -> Scored:
    source, target = field_pair()
    with empty_cache() as folder:
        cost = time_command("adapt", source, target, "--test", target, "--out", folder / "run")
        metrics = json.loads((folder / "run" / "metrics.json").read_bytes())
    return Scored(cost.seconds, metrics["accuracy"])


def small_run(files: Path) -> float:
    with empty_cache() as folder:
        return time_command("adapt", files, files, "--out", folder / "run").seconds


def predict_one(run: Path) -> float:
    image = next(field_pair()[1].glob("*/*"))
    return statistics.median(time_command("predict", run, image).seconds for _ in range(5))
