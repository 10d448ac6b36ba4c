"""Which device a network runs on, and arithmetic that means the same on all of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from da_backbones.errors import ModelError

type Device = str | torch.device
"""`auto`, or a name of torch's, such as `cpu`, `cuda`, `cuda:1` or `mps`."""


def find_device(name: Device = "auto") -> torch.device:
    """The device of that name. `auto` is this machine's accelerator, or else its CPU."""
    if str(name) == "cpu":  # Looking for a GPU takes time, and can fail.
        return torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    names = ["cpu"]
    if accelerator:
        count = torch.get_device_module(accelerator).device_count()
        names += [accelerator.type, *(f"{accelerator.type}:{index}" for index in range(count))]
    if str(name) not in names:
        raise ModelError(f"torch finds no device {str(name)!r} here; use auto, {', '.join(names)}")
    return torch.device(name)


@contextmanager
def exact_arithmetic(device: torch.device) -> Iterator[None]:
    """Inside, float32 keeps all its bits, and the same inputs give the same outputs.

    Left alone, CUDA rounds a convolution's inputs to 10 bits (TF32), and some of its kernels add
    in a different order each time. An operation that has no other kernel warns.
    """
    with ExitStack() as restore:
        if device.type == "cuda":
            for backend in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):  # type: ignore[attr-defined]
                restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
            if not torch.are_deterministic_algorithms_enabled():
                options = torch.utils.deterministic
                filling = "fill_uninitialized_memory"  # It only slows every allocation down.
                restore.callback(setattr, options, filling, getattr(options, filling))
                setattr(options, filling, False)
                restore.callback(torch.set_deterministic_debug_mode, "default")
                torch.set_deterministic_debug_mode("warn")
        yield
