"""Training state in one safetensors file, replaced atomically.

No random state is stored: every draw is a function of the seed and the step.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from da_backbones import tensor_bytes, write_atomically
from da_train.errors import TrainingError
from da_train.optimizers import Optimizers
from da_train.runtime import Runtime


@dataclass
class History:
    step: int = 0
    """Steps done."""
    log: list[dict[str, float]] = field(default_factory=list)
    """Each row has a `step`, and the mean of every loss and recorded value since the last row."""
    snapshots: dict[int, dict[str, Tensor]] = field(default_factory=dict)
    """What the observer returned, by step."""
    unlogged: dict[str, list[Tensor]] = field(default_factory=dict)
    """The values since the last row, so that a stop leaves no mark in the log."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    method: nn.Module
    optimizers: Optimizers
    runtime: Runtime

    def save(self, history: History) -> None:
        self.runtime.on_main(lambda: self._write(history))

    def _write(self, history: History) -> None:
        unlogged = {name: torch.stack(kept).tolist() for name, kept in history.unlogged.items()}
        notes = json.dumps({"step": history.step, "log": history.log, "unlogged": unlogged})
        parts = {
            "method": self.method.state_dict(),
            "optimizers": self.optimizers.state_dict(),
            "history": {"json": torch.frombuffer(bytearray(notes.encode()), dtype=torch.uint8)},
        } | {str(step): snapshot for step, snapshot in history.snapshots.items()}
        flat = {f"{part}:{key}": t for part, tensors in parts.items() for key, t in tensors.items()}
        write_atomically(self.path, tensor_bytes(flat))

    def restore(self) -> History:
        """Load the checkpoint, if there is one. Only the main process needs to see the file."""
        content = self.runtime.on_main(
            lambda: self.path.read_bytes() if self.path.exists() else None
        )
        if content is None:
            return History()
        try:
            parts: dict[str, dict[str, Tensor]] = {}
            for name, tensor in safetensors.torch.load(content).items():
                part, _, key = name.partition(":")
                parts.setdefault(part, {})[key] = tensor
            self.method.load_state_dict(parts.pop("method"))
            self.optimizers.load_state_dict(parts.pop("optimizers", {}))
            notes = json.loads(parts.pop("history")["json"].numpy().tobytes())
            unlogged = {
                name: list(torch.tensor(kept, device=self.runtime.device))
                for name, kept in notes["unlogged"].items()
            }
        except (safetensors.SafetensorError, RuntimeError, KeyError) as error:
            raise TrainingError(f"cannot resume from {self.path}: {error}") from error
        snapshots = {int(step): tensors for step, tensors in parts.items()}
        return History(notes["step"], notes["log"], snapshots, unlogged)
