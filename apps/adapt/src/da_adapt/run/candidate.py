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
from da_backbones import replacing, storage, tensor_bytes, write_atomically
from da_train.selection import Predictions

_NOTES, _OUTPUTS, _OWN_WEIGHTS = "candidate.json", "outputs.safetensors", "own.safetensors"
_EMBEDDINGS = "embeddings.safetensors"
_BACKBONE = "encoder.features."
GIVEN = "given"
"""The name of the candidate that `--from` gives."""
EMBEDDED = 10_000
"""For how many images of a role the encoder's outputs are kept, to refit the head from."""
MAPPED, MAPPED_IN_A_FRAME = 300, 180
"""How many embeddings a domain are kept of the finished model, and of each snapshot."""

type View = dict[str, Tensor]
"""A model's `ROLE_embeddings`, `ROLE_labels` and `ROLE_confidence` for a few fixed images."""


@dataclass(frozen=True)
class Outputs:
    predictions: dict[str, Predictions]
    """By role, for its first images. Images are ordered by hash, so those are a fair sample."""
    final: View
    """Of the finished model, with the `ROLE_positions` of its images."""
    snapshots: dict[int, View] = field(default_factory=dict)
    """By step of training."""
    unfamiliar: dict[str, Tensor] = field(default_factory=dict)
    """By role, for its first images."""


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
    encoder_from: str | None = None
    """The candidate that has the same encoder, and stores its outputs."""
    taught_from: str | None = None
    """If `da label` made it: the candidate that it started from."""
    own_baseline: str | None = None
    """If its baseline is the given model: the one that the run fitted beside it."""

    @property
    def guide(self) -> str | None:
        """The baseline on its own network, which a method may consult."""
        return self.own_baseline if self.baseline == GIVEN else self.baseline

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
        final, steps = (
            parts.pop("final", {}),
            sorted(int(part) for part in parts if part.isdecimal()),
        )
        snapshots = {step: parts.pop(str(step)) for step in steps}
        unfamiliar = parts.pop("unfamiliar", {})
        predictions = {role: Predictions(**of) for role, of in parts.items()}
        return Outputs(predictions, final, snapshots, unfamiliar)

    @cached_property
    def embeddings(self) -> dict[str, Tensor]:
        """The encoder's outputs by role, with `source_positions`, `blocks` and any `names`."""
        return read_tensors(self.path.with_name(self.encoder_from or self.name) / _EMBEDDINGS)

    def own_weights(self) -> dict[str, Tensor]:
        """All but the backbone's."""
        if self.backbone_from is not None:
            return read_tensors(self.path / _OWN_WEIGHTS)
        with safetensors.safe_open(self.path / storage.WEIGHTS, "pt") as file:
            own = (key for key in list(file.keys()) if not key.startswith(_BACKBONE))
            return {key: file.get_tensor(key) for key in own}

    def save(
        self,
        config: storage.Config,
        weights: dict[str, Tensor],
        outputs: Outputs,
        embeddings: dict[str, Tensor],
        notes: dict[str, Any],
    ) -> None:
        if self.backbone_from is None:
            storage.save(config, weights, self.path)
        else:
            own = {k: t for k, t in weights.items() if not k.startswith(_BACKBONE)}
            write_atomically(self.path / _OWN_WEIGHTS, tensor_bytes(own))
            write_atomically(self.path / storage.CONFIG, config.to_json())
        if self.encoder_from is None:
            write_atomically(self.path / _EMBEDDINGS, tensor_bytes(embeddings))
        parts = {"final": outputs.final} | {str(k): view for k, view in outputs.snapshots.items()}
        parts["unfamiliar"] = outputs.unfamiliar
        for role, (classes, probabilities) in outputs.predictions.items():
            parts[role] = {"classes": classes.to(torch.int16), "probabilities": probabilities}
        flat = {f"{part}:{key}": t for part, tensors in parts.items() for key, t in tensors.items()}
        write_atomically(self.path / _OUTPUTS, tensor_bytes(flat))
        write_json(self.path / _NOTES, notes)  # Last, as it marks the candidate as saved.

    def write_config(self, folder: Path, info: dict[str, Any]) -> storage.Config:
        """With `write_weights`, this makes `folder` a model. `info` is added to its config."""
        config = storage.read_config(self.path)
        config = replace(config, info=config.info | info)
        write_atomically(folder / storage.CONFIG, config.to_json())
        return config

    def write_weights(self, folder: Path) -> None:
        if self.backbone_from is not None:
            whole = storage.read_weights(self.path.with_name(self.backbone_from))
            backbone = {key: tensor for key, tensor in whole.items() if key.startswith(_BACKBONE)}
            storage.save_weights(backbone | self.own_weights(), folder)
            return
        with replacing(folder / storage.WEIGHTS) as partial:
            partial.unlink(missing_ok=True)
            try:
                partial.hardlink_to(self.path / storage.WEIGHTS)
            except OSError:  # Not every file system has links.
                shutil.copyfile(self.path / storage.WEIGHTS, partial)


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise UsageError(f"{path} is damaged: {error}") from error
