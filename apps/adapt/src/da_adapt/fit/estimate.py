"""How long a run will take, from timing its networks on this machine."""

import copy
import time
from collections.abc import Callable, Sequence

import torch
from torch import nn

from da_adapt.fit.feeds import Feeds
from da_adapt.fit.plan import Planned
from da_adapt.read.inputs import Inputs
from da_backbones import Encoder, Precision, Route
from da_train import Runtime

# Losses, augmentation and the optimiser, beside the network's own time.
_OVERHEAD, _SECONDS_A_STEP = 1.25, 0.002


def estimate_seconds(planned: Sequence[Planned], feeds: Feeds, inputs: Inputs) -> float:
    runtime, seconds = feeds.runtime, 0.0
    frozen = {feeds.extractor(one.settings) for one in planned if one.settings.frozen}
    for extractor in frozen:
        if uncached := {d.digests[i] for _, d in inputs for i in extractor.missing(d)}:
            each = _seconds_on(extractor.route, extractor.encoder, runtime)
            seconds += each * len(uncached) / runtime.processes
    views = {role for role, _ in inputs} | ({"target_strong"} if inputs.target else set())
    for one in planned:
        if (training := one.settings.training) is None:
            continue
        encoder = feeds.encoder(one.settings)
        network: nn.Module = encoder
        rows = _blank(encoder, runtime)
        if one.settings.frozen:
            network = encoder.embedding
            rows = torch.zeros(256, encoder.embedding.features, device=runtime.device)
        each = _time(copy.deepcopy(network), rows, runtime, torch.Tensor.backward)
        each *= training.batch_size / runtime.processes * _OVERHEAD
        used = views & one.algorithm.uses
        # With two views of the target, a teacher takes one, without gradients.
        passes = len(used) - (2 / 3 if "target_strong" in used else 0)
        seconds += training.steps * (each * passes + _SECONDS_A_STEP)
    return seconds


def seconds_an_image(encoder: Encoder, runtime: Runtime, precision: Precision) -> float:
    """Of the network alone, in batches as it predicts. It is left on the device."""
    runtime.place(encoder)
    route = Route(encoder, precision)
    return _seconds_on(route, encoder, runtime, route.batch_size)


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    return f"{round(seconds / 60)} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def _seconds_on(route: Route, encoder: Encoder, runtime: Runtime, count: int = 0) -> float:
    if route.arithmetic == "int8":
        count = count or torch.get_num_threads()
    images = _blank(encoder, runtime, count)
    return _time(route, images, runtime, lambda _: None)  # A route sets its own precision.


def _blank(encoder: Encoder, runtime: Runtime, count: int = 0) -> torch.Tensor:
    size, channels = encoder.preprocessing.size, encoder.preprocessing.channels
    count = count or (64 if size <= 64 or runtime.device.type != "cpu" else 2)
    return torch.zeros(count, channels, size, size, device=runtime.device)


def _time(
    network: nn.Module, rows: torch.Tensor, runtime: Runtime, then: Callable[[torch.Tensor], None]
) -> float:
    """Seconds a row."""
    for _ in range(2):  # The first call builds the kernels.
        start = time.perf_counter()
        with runtime.autocast():
            total = network.eval()(rows).sum()
        then(total)
        total.item()
    return (time.perf_counter() - start) / len(rows)
