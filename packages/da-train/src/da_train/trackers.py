"""Accelerate's experiment trackers, such as TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

from da_train.errors import TrainingError
from da_train.runtime import Runtime

type Track = Callable[[dict[str, float], int], None]


@contextmanager
def tracking(runtime: Runtime, name: str | None, folder: Path, run: str) -> Iterator[Track | None]:
    """A function for `Trainer.track` that logs to the named tracker, or `None` for no name."""
    available = [str(tracker) for tracker in get_available_trackers()]
    if name is not None and name not in available:
        # Accelerate itself would pass over it in silence.
        raise TrainingError(
            f"no tracker {name!r} is installed; there are: {', '.join(available) or 'none'}"
        )
    if name is None or not runtime.is_main:
        yield None
        return
    kind = LOGGER_TYPE_TO_CLASS[name]
    tracker = kind(run, str(folder)) if kind.requires_logging_directory else kind(run)
    tracker.start()
    try:
        yield lambda values, step: tracker.log(values, step=step)
    finally:
        tracker.finish()
