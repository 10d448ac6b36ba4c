"""From a batch of images to its features, in the arithmetic that suits the machine."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Literal
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from da_backbones.encoder import Encoder
from da_backbones.int8 import has_int8, in_int8
from da_backbones.precision import Precision, uses_bfloat16
from da_backbones.preprocessing import Preprocessing
from da_backbones.registry import BACKBONES, CUSTOM
from da_backbones.small import SMALL_NETWORKS

type Arithmetic = Literal["float32", "bfloat16", "int8"]

_PIXELS_A_BATCH = 8 * 224 * 224

_int8_copies = WeakKeyDictionary[nn.Module, tuple[object, nn.Module]]()


class Route(nn.Module):
    """An encoder's `features`, for inference. Training and prediction both get them here."""

    def __init__(self, encoder: Encoder, precision: Precision):
        super().__init__()
        self.features, device = encoder.features, encoder.features.mean.device
        self.arithmetic = _arithmetic(encoder.architecture.backbone, precision, device)
        self.batch_size = inference_batch_size(encoder.preprocessing, device)
        if self.arithmetic == "int8":
            self.batch_size *= torch.get_num_threads()

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        if self.arithmetic == "int8":
            # Each image goes alone, on one thread. So its features are the same in any batch and
            # on any number of cores, and no core waits for a busy one at every layer.
            threads = _lone_threads(torch.get_num_threads(), os.getpid())
            rows = threads.map(partial(_alone, _int8_copy(self.features, threads)), images.split(1))
            return torch.cat(list(rows))
        with torch.autocast(images.device.type, torch.bfloat16, self.arithmetic == "bfloat16"):
            features: Tensor = self.features(images)
        return features.to(self.features.mean.dtype)


def inference_batch_size(preprocessing: Preprocessing, device: torch.device) -> int:
    """Small enough for a CPU's cache, or large enough to fill a GPU."""
    on_cpu = min(256, max(1, _PIXELS_A_BATCH // preprocessing.size**2))
    return on_cpu if device.type == "cpu" else 16 * on_cpu


def predicts_in_bfloat16(encoder: Encoder, precision: Precision, device: torch.device) -> bool:
    return _arithmetic(encoder.architecture.backbone, precision, device) == "bfloat16"


def fastest(backbone: str, precision: Precision, device: torch.device) -> str:
    """The name of a backbone's int8 form, where that would run in int8, or else its own."""
    weights = BACKBONES[backbone].weights
    forms = (name for name, entry in BACKBONES.items() if entry.weights == weights)
    return next((n for n in forms if _arithmetic(n, precision, device) == "int8"), backbone)


def _arithmetic(backbone: str, precision: Precision, device: torch.device) -> Arithmetic:
    if precision == "auto":
        if backbone in (*SMALL_NETWORKS, CUSTOM):  # They would gain little.
            return "float32"
        if backbone in BACKBONES and BACKBONES[backbone].int8 and has_int8(device):
            return "int8"
    return "bfloat16" if uses_bfloat16(precision, device) else "float32"


@torch.no_grad()
def _alone(network: nn.Module, image: Tensor) -> Tensor:
    features: Tensor = network(image)
    return features


def _int8_copy(network: nn.Module, threads: ThreadPoolExecutor) -> nn.Module:
    """It takes as long to make as two images do, so it is kept until a weight changes."""
    state = [(p.data_ptr(), p.is_inference() or p._version) for p in network.parameters()]
    if network not in _int8_copies or _int8_copies[network][0] != state:
        _int8_copies[network] = state, in_int8(network, threads)
    return _int8_copies[network][1]


@cache
def _lone_threads(count: int, process: int) -> ThreadPoolExecutor:
    """Threads in which torch starts no others. A forked `process` needs its own."""
    ready = threading.Barrier(count)

    def restrict(_: int) -> None:
        torch.get_num_threads()  # A thread's first call takes over the process's number.
        torch.set_num_threads(1)
        ready.wait()

    threads = ThreadPoolExecutor(count)
    list(threads.map(restrict, range(count)))
    torch.set_num_threads(count)  # They also set the number that later threads start with.
    return threads
