"""Our side of each comparison, through the code that `da` runs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from da_adapt.fit.feed import Feed
from da_adapt.fit.feeds import Feeds
from da_adapt.fit.heap import keep_freed_memory
from da_adapt.fit.look import look_at
from da_adapt.fit.plan import Planned, Planner
from da_adapt.fit.training import build_method
from da_adapt.read.inputs import Inputs
from da_adapt.settings.request import Request
from da_adapt.ship import predictions
from da_backbones import Classifier, LinearHead
from da_data import draw_shots, load_domain
from da_losses import dsne_loss
from da_train import METHODS, Runtime, Trainer
from timing import DEVICE, StepClock, now, time_command, time_steps
from work import (
    BATCH,
    PHOTO_BATCH,
    digit_domains,
    loss_clock,
    loss_inputs,
    resnet_folder,
    step_clock,
)

_SHORT_AND_LONG = 100, 700
_OPERATIONS = {
    "Convolutions": "^aten::.*convolution",
    "Pooling and rectifiers": "^aten::.*(pool|threshold|clamp_min)",
    "Linear layers": "^aten::(add)?mm",
    "The optimiser": "^aten::_fused",
}


def digit_step(method: str, **settings: Any) -> float:
    return _time_training(*_digit_feed(method, settings), step_clock())


def bare_step(method: str) -> float:
    """The forward pass, backward pass and optimiser step that `method` cannot avoid."""
    planned, feeds, feed = _digit_feed(method, {})
    encoder = feeds.encoder(planned.settings)
    optimizer = torch.optim.AdamW(encoder.parameters(), fused=True)
    images = feed.pools["source"].take(torch.arange(2 * BATCH)) / 255

    def step() -> None:
        with feed.runtime.autocast():
            loss = encoder(images)[:, 0].mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return time_steps(step, step_clock())


def digit_run(*options: object) -> float:
    with TemporaryDirectory() as out:
        return time_command("adapt", "usps", "mnist", *options, "--out", out).seconds


def command_step() -> float:
    """A DANN step through `da adapt`: the difference between a long run and a short one."""
    options = "--method=dann", "--backbone=lenet", f"--batch-size={BATCH}", "--precision=fp32"
    settings = "--set=augment=none", "--set=baseline=false", "--set=report=false"
    short, long = (digit_run(*options, *settings, "--steps", steps) for steps in _SHORT_AND_LONG)
    return (long - short) / (_SHORT_AND_LONG[1] - _SHORT_AND_LONG[0])


def step_shares() -> dict[str, float]:
    """Of a float32 DANN step's time, by the kind of operation."""
    parts, clock = _digit_feed("dann", {"augment": "none", "precision": "fp32"}), StepClock(10, 5)
    _time_training(*parts, StepClock(2, 2))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        start = now()
        _time_training(*parts, clock)
        seconds = now() - start
    shares = {
        kind: sum(e.self_cpu_time_total for e in profile.key_averages() if re.search(names, e.key))
        / (1e6 * seconds)
        for kind, names in _OPERATIONS.items()
    }
    return shares | {"Everything else": 1 - sum(shares.values())}


def photo_step(photos: Path, precision: str) -> float:
    settings = {"depth": "all", "batch_size": PHOTO_BATCH, "adapter": False, "precision": precision}
    settings["freeze_batch_norm"] = False
    planned, feeds, inputs = _prepare(
        "source-only", photos, None, settings | {"backbone": resnet_folder(photos)}
    )
    # Nothing was decoded beforehand, so each step reads its files, as the plain loop does.
    return _time_training(
        planned, feeds, feeds.feed(planned.settings, inputs), step_clock(photos=True)
    )


def predict(photos: Path, precision: Any) -> float:
    planned, feeds, inputs = _prepare(
        "source-only", photos, None, {"backbone": resnet_folder(photos)}
    )
    encoder, classes = feeds.encoder(planned.settings), inputs.classes
    model = Classifier(encoder, LinearHead(encoder.embedding.size, len(classes)), classes)
    with TemporaryDirectory() as out:
        start = now()
        predictions.predict(model.to(DEVICE), [str(photos)], Path(out, "labels.csv"), 1, precision)
        return now() - start


def neighbour_loss(size: int) -> float:
    anchors, candidates, labels = loss_inputs(size)

    def step() -> None:
        torch.autograd.backward(dsne_loss(anchors, labels, candidates, labels))

    return time_steps(step, loss_clock(size))


def _digit_feed(method: str, settings: dict[str, Any]) -> tuple[Planned, Feeds, Feed]:
    settings = {"backbone": "lenet", "batch_size": BATCH} | settings
    settings |= {"pretrain": 0} if method == "tpn" else {}
    planned, feeds, inputs = _prepare(method, *digit_domains(), settings)
    return planned, feeds, feeds.feed(planned.settings, feeds.readable([planned.settings], inputs))


def _prepare(
    method: str, source: Any, target: Any, settings: dict[str, Any]
) -> tuple[Planned, Feeds, Inputs]:
    shots = draw_shots(load_domain(target), 10, 0) if "shots" in METHODS[method].views else None
    inputs = Inputs.load(source, target, shots, None)
    keep_freed_memory()
    request = Request.of(method, settings | {"baseline": False})
    (planned,) = Planner(request, inputs, look_at(inputs)).candidates(request.backbones)
    feeds = Feeds(Runtime(request.computation.precision), {})
    feeds.encoder(planned.settings)  # Loading it is not timed.
    return planned, feeds, inputs


def _time_training(planned: Planned, feeds: Feeds, feed: Feed, clock: StepClock) -> float:
    def batches(steps: range, views: Sequence[str]) -> Iterator[dict[str, Tensor]]:
        for batch in feed.batches()(steps, views):
            clock.tick()
            yield batch

    encoder, optimization = feeds.encoder(planned.settings), planned.settings.optimization
    assert optimization is not None
    method = build_method(planned.algorithm, feed, encoder, feed.task(encoder))
    Trainer(clock.steps, optimization, runtime=feed.runtime).fit(method, batches)
    return clock.seconds_a_step()
