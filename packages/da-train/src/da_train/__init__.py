"""One training engine, and domain-adaptation methods for it."""

from da_train.checkpoint import History
from da_train.context import Context
from da_train.engine import BatchSource, Trainer
from da_train.errors import Interrupted, TrainingError
from da_train.inference import streamed_sweep, sweep
from da_train.method import (
    Batch,
    Method,
    Pace,
    Presets,
    Regime,
    Share,
    Stage,
    Task,
    TrainingSet,
    Update,
    View,
)
from da_train.optimizers import Optimization
from da_train.progress import progress_bar
from da_train.registry import METHODS, method_named
from da_train.runtime import Runtime
from da_train.teacher import Teacher
from da_train.trackers import tracking

__all__ = [
    "METHODS",
    "Batch",
    "BatchSource",
    "Context",
    "History",
    "Interrupted",
    "Method",
    "Optimization",
    "Pace",
    "Presets",
    "Regime",
    "Runtime",
    "Share",
    "Stage",
    "Task",
    "Teacher",
    "Trainer",
    "TrainingError",
    "TrainingSet",
    "Update",
    "View",
    "method_named",
    "progress_bar",
    "streamed_sweep",
    "sweep",
    "tracking",
]
