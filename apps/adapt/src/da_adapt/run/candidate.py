"""A candidate's folder: its model, and what that model says of the run's images."""

import shutil
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from da_adapt.errors import UsageError
from da_adapt.run.folder import read_json, write_json
from da_backbones import Classifier, replacing, storage, tensor_bytes, write_atomically
from da_train.selection import Predictions

_NOTES, _OUTPUTS, _OWN_WEIGHTS = "candidate.json", "outputs.safetensors", "own.safetensors"
_BACKBONE = "encoder.features."
MAPPED, MAPPED_IN_A_FRAME = 300, 180
"""How many embeddings a domain are kept of the finished model, and of each snapshot."""

View = dict[str, Tensor]
"""A model's `ROLE_embeddings`, `ROLE_labels` and `ROLE_confidence` for a few fixed images."""


@dataclass(frozen=True)
class Outputs:
    predictions: dict[str, Predictions]
    """By role, for its first images. Images are ordered by hash, so those are a fair sample."""
    final: View
    """Of the finished model, with the `ROLE_positions` of its images."""
    snapshots: dict[int, View] = field(default_factory=dict)
    """By step of training."""


@dataclass(frozen=True)
class Candidate:
    """As `run.json` lists it, before or after it is fitted."""

    run: Path
    name: str
    method: str
    """As the user named it."""
    algorithm: str
    backbone: str
    asked: bool
    """False for a baseline that the run added."""
    trained: bool
    """False if a solver made it."""
    baseline: str | None
    """The candidate that it is compared with, which may be itself."""
    backbone_from: str | None
    """The candidate that stores their common frozen backbone."""
    settings: dict[str, dict[str, Any]]

    @property
    def path(self) -> Path:
        return self.run / "candidates" / self.name

    def is_saved(self) -> bool:
        return (self.path / _NOTES).exists()

    @cached_property
    def notes(self) -> dict[str, Any]:
        """Its `log`, `doubts`, estimated class `shares` and `seconds`."""
        return read_json(self.path / _NOTES)

    @cached_property
    def outputs(self) -> Outputs:
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in read_tensors(self.path / _OUTPUTS).items():
            part, _, key = name.partition(":")
            parts.setdefault(part, {})[key] = tensor
        final, steps = parts.pop("final"), sorted(int(part) for part in parts if part.isdecimal())
        snapshots = {step: parts.pop(str(step)) for step in steps}
        return Outputs({role: Predictions(**of) for role, of in parts.items()}, final, snapshots)

    def save(self, model: Classifier, outputs: Outputs, notes: dict[str, Any]) -> None:
        if self.backbone_from is None:
            model.save_pretrained(self.path)
        else:
            own = {k: t for k, t in model.state_dict().items() if not k.startswith(_BACKBONE)}
            write_atomically(self.path / _OWN_WEIGHTS, tensor_bytes(own))
            write_atomically(self.path / storage.CONFIG, model.config.to_json())
        parts = {"final": outputs.final} | {str(k): view for k, view in outputs.snapshots.items()}
        for role, (classes, probabilities) in outputs.predictions.items():
            parts[role] = {"classes": classes.to(torch.int16), "probabilities": probabilities}
        flat = {f"{part}:{key}": t for part, tensors in parts.items() for key, t in tensors.items()}
        write_atomically(self.path / _OUTPUTS, tensor_bytes(flat))
        write_json(self.path / _NOTES, notes)  # Last, as it marks the candidate as saved.

    def write_model(self, folder: Path, info: dict[str, Any]) -> storage.Config:
        """Make `folder` a complete model, with `info` added to its config."""
        config = storage.read_config(self.path)
        config = replace(config, info=config.info | info)
        if self.backbone_from is not None:
            whole = storage.read_weights(self.path.with_name(self.backbone_from))
            backbone = {key: tensor for key, tensor in whole.items() if key.startswith(_BACKBONE)}
            storage.save(config, backbone | read_tensors(self.path / _OWN_WEIGHTS), folder)
            return config
        with replacing(folder / storage.WEIGHTS) as partial:
            partial.unlink(missing_ok=True)
            try:
                partial.hardlink_to(self.path / storage.WEIGHTS)
            except OSError:  # Not every file system has links.
                shutil.copyfile(self.path / storage.WEIGHTS, partial)
        write_atomically(folder / storage.CONFIG, config.to_json())
        return config


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise UsageError(f"{path} is damaged: {error}") from error
