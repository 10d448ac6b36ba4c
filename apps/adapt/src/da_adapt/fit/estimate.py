"""How long a run will take, from timing its network on this machine."""

import copy
import time
from collections.abc import Callable

import torch
from torch import nn

from da_adapt.fit.plan import Plan
from da_backbones import Encoder
from da_train import Runtime, method_named

# Losses, augmentation and the optimiser, beside the network's own time.
_OVERHEAD, _SECONDS_A_STEP = 1.25, 0.002


def estimate_seconds(
    plan: Plan, encoder: Encoder, runtime: Runtime, views: set[str], uncached_images: int
) -> float:
    """`views` are those that the data can give."""
    options = plan.options
    count = 64 if options.image_size <= 64 or runtime.device.type != "cpu" else 2
    shape = (count, encoder.preprocessing.channels, options.image_size, options.image_size)
    inputs = torch.zeros(shape, device=runtime.device)
    seconds = 0.0
    network: nn.Module = encoder
    if options.depth == "adapter":
        if uncached_images:
            with torch.no_grad(), runtime.autocast():
                each = _time(lambda: encoder.features.eval()(inputs).sum()) / count
            seconds += each * uncached_images / runtime.processes
        network, count = encoder.embedding, 256
        inputs = torch.zeros(count, encoder.embedding.features, device=runtime.device)
    network = copy.deepcopy(network).eval()

    def step() -> torch.Tensor:
        with runtime.autocast():
            total: torch.Tensor = network(inputs).sum()
        total.backward()
        return total

    each = _time(step) / count * options.batch_size / runtime.processes * _OVERHEAD
    for name in {plan.method, plan.baseline_method if options.baseline else plan.method}:
        kind = method_named(name)
        used = views & {*kind.views, *kind.optional_views}
        # With two views of the target, a teacher takes one, without gradients.
        passes = len(used) - (2 / 3 if "target_strong" in used else 0)
        seconds += options.steps * (each * passes + _SECONDS_A_STEP)
    return seconds


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    return f"{round(seconds / 60)} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def _time(work: Callable[[], torch.Tensor]) -> float:
    work().item()  # The first call builds the kernels.
    start = time.perf_counter()
    work().item()
    return time.perf_counter() - start
