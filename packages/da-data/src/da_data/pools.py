"""Where a batch's rows come from: the device's memory, or the disk."""

from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from da_data.domain import Domain
from da_data.errors import DataError
from da_data.reading import Decoder, file_digest, read_each


class Pool(Protocol):
    def __len__(self) -> int: ...

    def take(self, indices: Tensor) -> Tensor:
        """uint8 images [n, channels, height, width], or float features [n, size]."""


class TensorPool:
    """Images or features that stay on the device."""

    def __init__(self, rows: Tensor):
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Tensor) -> Tensor:
        # With channels last, as they were decoded, each row is one block to copy.
        blocks = self.rows.movedim(1, -1)
        return blocks.index_select(0, moved(indices, blocks.device)).movedim(-1, 1)


class DiskPool:
    """Images decoded by worker threads as they are needed, so memory does not grow with them.

    A fingerprinted file must still have its hash, as caches and checkpoints go by that.
    """

    def __init__(self, domain: Domain, decode: Decoder):
        self.domain, self.decode = domain, decode

    def __len__(self) -> int:
        return len(self.domain)

    def take(self, indices: Tensor) -> Tensor:
        domain, chosen, images = self.domain, indices.tolist(), []
        for index, outcome in zip(chosen, read_each(domain, self._read, chosen), strict=True):
            if isinstance(outcome, Exception):
                name, reason = domain.image_name(index), domain.reason(index, outcome)
                raise DataError(f"an image can no longer be read: {name}: {reason}")
            pixels, digest = outcome
            if digest and digest != domain.digests[index]:
                raise DataError(
                    f"{domain.image_name(index)} changed during the run; start again "
                    "once the files are at rest"
                )
            images.append(pixels)
        return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)

    def _read(self, image: str | bytes) -> tuple[NDArray[np.uint8], bytes | None]:
        if not self.domain.digests:
            return self.decode(image), None
        # Read once, so that the pixels and the hash are of the same bytes.
        content = image if isinstance(image, bytes) else Path(image).read_bytes()
        return self.decode(content), file_digest(content)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """Only CUDA may copy later: MPS would read memory that is freed by then."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def as_input(rows: Tensor) -> Tensor:
    """What a network takes: images as floats in [0, 1], features as float32."""
    return rows / 255 if rows.dtype == torch.uint8 else rows.float()
