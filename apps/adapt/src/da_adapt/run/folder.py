"""Claiming a run's folder, for a new run or a resumed one. Only the main process does it."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from da_adapt.errors import UsageError
from da_backbones import write_atomically

RUN_FORMAT_VERSION = 2
RECORD, IMAGES, METRICS = "run.json", "images.safetensors", "metrics.json"
_LOCK, _SET_ASIDE = ".lock", "unfinished-format-1"


def write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=2, default=str).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    """The file's content, or nothing if there is no file."""
    try:
        content = dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error
    if content.get("format_version", 0) > RUN_FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer version; upgrade da-adapt")
    return content


@dataclass
class RunFolder:
    path: Path
    _lock: filelock.BaseFileLock | None = field(default=None, init=False)

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.safetensors"

    def check_free(self, resume: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file; --out takes a new folder")
        if not self.path.exists() or self._holds_only(f".{RECORD}.partial"):
            return
        if not (self.path / RECORD).exists():
            raise UsageError(
                f"{self.path} already holds other files; choose a new folder for --out"
            )
        if not resume:
            unfinished = ", or add --resume to continue it" * (not (self.path / METRICS).exists())
            raise UsageError(f"{self.path} already holds a run; choose another --out{unfinished}")

    def open(self, record: dict[str, Any], resume: bool) -> str | None:
        """Claim the folder for the run that `record` describes. Returns any news for the user."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock()
        self.check_free(resume)
        before = read_json(self.path / RECORD)
        if before.get("format_version") == RUN_FORMAT_VERSION:
            now = json.loads(json.dumps(record["identity"], default=str))
            self.refuse_changes(before["identity"], now)
            return None
        news = self._set_aside() if before else None
        write_json(self.path / RECORD, {"format_version": RUN_FORMAT_VERSION} | record)
        return news

    def lock(self) -> None:
        """Keep other processes from changing the run, until `close`."""
        try:
            self._lock = filelock.FileLock(self.path / _LOCK, timeout=0)
            self._lock.acquire()
        except filelock.Timeout as error:
            raise UsageError(f"another process is running in {self.path}") from error

    def refuse_changes(self, before: dict[str, Any], now: dict[str, Any]) -> None:
        if changes := _changes(before, now):
            raise UsageError(f"cannot resume {self.path}: {'; '.join(changes)}")

    def drop_checkpoints(self) -> None:
        shutil.rmtree(self.path / "checkpoints", ignore_errors=True)

    def close(self) -> None:
        """Release the folder. A run that failed before it saved any work leaves it free."""
        if self._lock is None or not self._lock.is_locked:
            return
        if self._holds_only(RECORD, IMAGES):
            for name in (IMAGES, RECORD):
                (self.path / name).unlink(missing_ok=True)
        self._lock.release()
        (self.path / _LOCK).unlink(missing_ok=True)

    def _holds_only(self, *names: str) -> bool:
        return {entry.name for entry in self.path.iterdir()} <= {_LOCK, *names}

    def _set_aside(self) -> str:
        aside = self.path / _SET_ASIDE
        write_atomically(aside / RECORD, (self.path / RECORD).read_bytes())
        for entry in list(self.path.iterdir()):
            if entry.name not in (_LOCK, _SET_ASIDE, RECORD):
                entry.rename(aside / entry.name)
        return f"an earlier release began this run, so it starts again; its files are in {aside}"


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The differences at the outermost level that has any, as the inner ones follow from them."""
    outer, inner = list[str](), list[str]()
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            inner += _changes(old, new)
        elif old != new:
            lines = inner if isinstance(old or new, dict) else outer
            lines.append(f"{key} was {old}, is now {new}")
    return list(dict.fromkeys(outer or inner))
