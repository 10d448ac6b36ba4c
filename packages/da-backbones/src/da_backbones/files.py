"""Writing files that are either whole or absent, and tensors as safetensors."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes the place of `path`.

    A kill, a full disk or a power cut leaves `path` either as it was or whole.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def tensor_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """Serialise as safetensors, which takes neither channels-last nor shared memory."""
    layout = torch.contiguous_format
    plain = {k: t.detach().to("cpu", copy=True, memory_format=layout) for k, t in tensors.items()}
    return safetensors.torch.save(plain, metadata)


def weights_hash(module: nn.Module) -> str:
    return hashlib.sha256(tensor_bytes(module.state_dict())).hexdigest()[:16]
