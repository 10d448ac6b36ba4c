"""Watching a run: mean losses, the progress bar, and signals."""

import math
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from da_train.errors import TrainingError
from da_train.runtime import Runtime


class Meter:
    """Keeps values on the device until `read`, so that a step never waits for them."""

    def __init__(self, runtime: Runtime, values: dict[str, list[Tensor]]):
        self.runtime, self.values = runtime, values

    def add(self, values: Mapping[str, Tensor]) -> None:
        for name, value in values.items():
            self.values.setdefault(name, []).append(value.detach())

    def read(self, step: int) -> dict[str, float]:
        """The means since the last call. A value that is not finite ends the run."""
        means = torch.stack([torch.stack(kept).float().mean() for kept in self.values.values()])
        self.runtime.average([means])
        row = dict(zip(self.values, means.tolist(), strict=True))
        self.values.clear()
        for name, mean in row.items():
            if not math.isfinite(mean):
                raise TrainingError(
                    f"the {name} loss is not finite ({mean}) by step {step}; "
                    "try a lower learning rate (lr)"
                )
        return row


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that the step in hand can finish and be saved."""
    requested = threading.Event()
    # Python delivers signals to the main thread alone.
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, lambda *_: requested.set()) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
