"""A run as every stage after fitting sees it: from its folder, without the data."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from da_adapt.errors import UsageError
from da_adapt.run.candidate import Candidate, read_tensors
from da_adapt.run.folder import IMAGES, METRICS, RECORD, read_json
from da_backbones import tensor_bytes, write_atomically
from da_data import Domain


@dataclass(frozen=True)
class SavedRun:
    path: Path
    record: dict[str, Any]
    """The content of `run.json`."""

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(path, read_json(path / RECORD))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.record["classes"])

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        """In the order of fitting: each baseline, then those that are compared with it."""
        listed = self.record["identity"]["candidates"]
        return {name: Candidate(self.path, name, **entry) for name, entry in listed.items()}

    def size(self, role: str) -> int:
        """The number of images in a role, which is zero if the run had none."""
        return int(self.record["data"].get(role, {}).get("images", 0))

    def labels(self, role: str) -> Tensor | None:
        return self._images.get(f"{role}:labels")

    def digests(self, role: str) -> list[bytes]:
        return [row.tobytes() for row in self._images[f"{role}:digests"].numpy()]

    def keep_images(self, domains: Iterable[tuple[str, Domain]]) -> None:
        """Store each image's hash and label, if they are not there yet."""
        if (self.path / IMAGES).exists():
            return
        tensors = {}
        for role, domain in domains:
            joined = torch.frombuffer(bytearray(b"".join(domain.digests)), dtype=torch.uint8)
            tensors[f"{role}:digests"] = joined.view(len(domain), -1)
            if domain.labels is not None:
                tensors[f"{role}:labels"] = torch.from_numpy(domain.labels)
        write_atomically(self.path / IMAGES, tensor_bytes(tensors))

    @cached_property
    def _images(self) -> dict[str, Tensor]:
        return read_tensors(self.path / IMAGES)


def finished_metrics(path: Path) -> dict[str, Any]:
    """The content of `metrics.json`, in any format. It is written once the models are."""
    if not (metrics := read_json(path / METRICS)):
        started = (path / RECORD).exists()
        remedy = "repeat its command with --resume" if started else "give the --out of `da adapt`"
        raise UsageError(f"{path} holds no finished run; {remedy}")
    return metrics
