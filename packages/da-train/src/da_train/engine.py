"""The one training loop."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from da_train.checkpoint import Checkpoint, History
from da_train.context import Context
from da_train.errors import Interrupted, TrainingError
from da_train.method import Batch, Method, Stage
from da_train.monitor import Meter, stop_requests
from da_train.optimizers import Optimization, Optimizers
from da_train.progress import progress_bar
from da_train.runtime import Runtime

type Tensors = Mapping[str, Tensor]
type BatchSource = Callable[[range, Sequence[str]], Iterable[Tensors]]
"""Gives one batch for each of the steps, holding at least the named views."""

_LOG_ROWS = 100
_MAX_STEPS_A_ROW = 100
_SNAPSHOTS = 8
# Asking the other processes makes a GPU wait, so it is not done at every step.
_STEPS_BETWEEN_POLLS = 5


@dataclass
class Trainer:
    """Runs a method's stages. It owns backward, optimisers, precision, logging and checkpoints."""

    steps: int
    optimization: Optimization = field(default_factory=Optimization)
    seed: int = 0
    runtime: Runtime = field(default_factory=Runtime)
    freeze_batch_norm: bool = False
    dropout: bool = True
    checkpoint: Path | None = None
    """Saved to at intervals, on a signal and at the end; resumed from if it exists."""
    checkpoint_seconds: float = 60.0
    observe: Callable[[Method[Any]], dict[str, Tensor]] | None = None
    """Called at the start and at eight even intervals; the history keeps what it returns."""
    track: Callable[[dict[str, float], int], None] | None = None
    """Receives each row of the log, with its step."""
    progress: str | None = None
    """The label of the progress bar; `None` for no bar."""

    def fit(self, method: Method[Any], batches: BatchSource | Iterable[Tensors]) -> History:
        """Train `method` in place. Only a `BatchSource` can resume exactly."""
        runtime = self.runtime
        runtime.place(method)
        optimizers = Optimizers(method, self.optimization, runtime)
        checkpoint = self.checkpoint and Checkpoint(self.checkpoint, method, optimizers, runtime)
        history = checkpoint.restore() if checkpoint else History()
        meter = Meter(runtime, history.unlogged)
        row_steps = min(_MAX_STEPS_A_ROW, max(1, self.steps // _LOG_ROWS))
        snapshot_steps = {self.steps * part // _SNAPSHOTS for part in range(_SNAPSHOTS + 1)}
        saved_at = time.monotonic()
        label = self.progress if runtime.is_main else None

        with (
            runtime.repeatable(),
            stop_requests() as stop,
            progress_bar(label, self.steps, "step", history.step) as bar,
        ):
            if history.step == 0:
                self._observe(method, history)
            self._training_mode(method)
            for stage, span, batch in self._schedule(method, batches, history.step):
                if history.step == span.start and stage.start:
                    stage.start()
                    self._training_mode(method)
                optimizers.set_rate(stage.rate * self.optimization.factor(history.step, self.steps))
                self._step(method, stage, span, batch, history.step, optimizers, meter)
                history.step += 1
                bar.update()
                if history.step in snapshot_steps:
                    self._observe(method, history)

                done = history.step == self.steps
                poll = runtime.processes == 1 or history.step % _STEPS_BETWEEN_POLLS == 0
                overdue = time.monotonic() - saved_at >= self.checkpoint_seconds
                pause = poll and runtime.anywhere(stop.is_set() or overdue)
                if history.step % row_steps == 0 or history.step == span.stop:
                    row = meter.read(history.step)
                    history.log.append({"step": history.step, **row})
                    bar.set_postfix(row, refresh=False)
                    if self.track:
                        self.track(row, history.step)
                if pause or done:
                    _check_weights(method, history.step)
                    if checkpoint:
                        checkpoint.save(history)
                    saved_at = time.monotonic()
                    if runtime.anywhere(stop.is_set()):
                        raise Interrupted(
                            f"stopped at step {history.step} of {self.steps}"
                            + (", and saved for --resume" if checkpoint else "")
                        )
        method.eval()
        return history

    def _schedule(
        self, method: Method[Any], batches: BatchSource | Iterable[Tensors], first: int
    ) -> Iterator[tuple[Stage, range, Batch]]:
        source = batches if callable(batches) else _one_stream(batches)
        stages = method.stages()
        if any(stage.share < 0 for stage in stages):
            raise TrainingError("a stage's share of the steps must be from 0 to 1")
        ends = list(accumulate(stage.share for stage in stages))
        bounds = [0, *(round(self.steps * end / ends[-1]) for end in ends)]
        for stage, (start, stop) in zip(stages, pairwise(bounds), strict=True):
            if start == stop and first <= start and first < self.steps and stage.start:
                stage.start()  # A stage too short for a step may still set up the later ones.
            remaining = range(max(start, first), stop)
            stream = iter(source(remaining, stage.views))
            for step in remaining:
                tensors = next(stream, None)
                if tensors is None:
                    raise TrainingError(f"the batches ran out at step {step} of {self.steps}")
                placed = {name: self.runtime.put(tensor) for name, tensor in tensors.items()}
                yield stage, range(start, stop), Batch(placed)

    def _step(
        self,
        method: Method[Any],
        stage: Stage,
        span: range,
        batch: Batch,
        step: int,
        optimizers: Optimizers,
        meter: Meter,
    ) -> None:
        runtime = self.runtime
        shared, own = map(int, np.random.SeedSequence([self.seed, step]).generate_state(2))
        _seed_dropout(runtime.device, own + runtime.rank)
        ctx = Context(runtime, method.task.batch_size, step - span.start, len(span), shared)
        updates = stage.step(batch, ctx)
        while True:
            # Leaving autocast between updates drops its cached copies of the old weights.
            with runtime.autocast():
                update = next(updates, None)
            if update is None:
                break
            optimizers.apply(update)
            meter.add(update.losses)
        meter.add(ctx.recorded)
        if runtime.processes > 1 and runtime.device.type != "cuda":
            # Without SyncBatchNorm, running statistics would drift apart between processes.
            runtime.average([b for name, b in method.named_buffers() if ".running_" in name])

    def _observe(self, method: Method[Any], history: History) -> None:
        if self.observe:
            history.snapshots[history.step] = self.observe(method.eval())
            self._training_mode(method)

    def _training_mode(self, method: nn.Module) -> None:
        method.train()
        for module in method.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                if self.freeze_batch_norm:
                    module.eval()
            elif isinstance(module, nn.modules.dropout._DropoutNd) and not self.dropout:
                module.eval()


def _one_stream(batches: Iterable[Tensors]) -> BatchSource:
    stream = iter(batches)
    return lambda steps, views: stream


def _seed_dropout(device: torch.device, seed: int) -> None:
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)  # torch.manual_seed is 100 times slower.
    else:
        torch.manual_seed(seed)


def _check_weights(method: nn.Module, step: int) -> None:
    if not all(parameter.isfinite().all() for parameter in method.parameters()):
        raise TrainingError(f"the weights are not finite by step {step}; try a lower rate (lr)")
