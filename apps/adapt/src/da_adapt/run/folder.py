"""A run's folder. Only the main process touches it."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from da_adapt.errors import UsageError
from da_backbones import write_atomically

RUN_FORMAT_VERSION = 1
_LOCK = ".lock"


def write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n")


@dataclass
class RunFolder:
    path: Path
    _lock: filelock.BaseFileLock | None = field(default=None, init=False)

    @property
    def metrics_file(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.path / "metrics.json"

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.safetensors"

    def check_free(self, resume: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file; --out takes a new folder")
        ours = {_LOCK, ".run.json.partial"}
        if not self.path.exists() or all(entry.name in ours for entry in self.path.iterdir()):
            return
        if not (self.path / "run.json").exists():
            raise UsageError(
                f"{self.path} already holds other files; choose a new folder for --out"
            )
        if not resume:
            unfinished = "" if self.metrics_file.exists() else ", or add --resume to continue it"
            raise UsageError(f"{self.path} already holds a run; choose another --out{unfinished}")

    def recorded(self) -> dict[str, Any]:
        """The identity of the run that is here, if there is one."""
        record = self.path / "run.json"
        return dict(json.loads(record.read_bytes())) if record.exists() else {}

    def open(self, identity: dict[str, Any], resume: bool) -> dict[str, Any] | None:
        """Claim the folder for these settings and data. Returns a finished run's metrics."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = filelock.FileLock(self.path / _LOCK, timeout=0)
            self._lock.acquire()
        except filelock.Timeout as error:
            raise UsageError(f"another process is running in {self.path}") from error
        self.check_free(resume)
        identity = {"format_version": RUN_FORMAT_VERSION} | identity
        if not (before := self.recorded()):
            write_json(self.path / "run.json", identity)
            return None
        changed = [key for key in before | identity if before.get(key) != identity.get(key)]
        if changed:
            changed = ["method"] if "method" in changed else changed
            lines = (f"{key} was {before.get(key)}, is now {identity.get(key)}" for key in changed)
            raise UsageError(f"cannot resume {self.path}: {'; '.join(lines)}")
        metrics: dict[str, Any] | None = None
        if self.metrics_file.exists():
            metrics = json.loads(self.metrics_file.read_bytes())
        return metrics

    def finish(self, metrics: dict[str, Any]) -> None:
        write_json(self.metrics_file, metrics)
        shutil.rmtree(self.path / "checkpoints", ignore_errors=True)

    def close(self) -> None:
        """Release the folder. A run that failed before its first checkpoint leaves it free."""
        if self._lock is None or not self._lock.is_locked:
            return
        if {entry.name for entry in self.path.iterdir()} <= {_LOCK, "run.json"}:
            (self.path / "run.json").unlink(missing_ok=True)
        self._lock.release()
        (self.path / _LOCK).unlink(missing_ok=True)
