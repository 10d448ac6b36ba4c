"""Device, precision and processes, as `accelerate launch` set them up."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import torch
from accelerate import PartialState, utils
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from da_backbones import Device, Precision, exact_arithmetic, find_device, uses_bfloat16
from da_train.errors import TrainingError

# The others wait while the first downloads, solves or reports. NCCL's own limit is ten minutes.
_LONGEST_WAIT = timedelta(days=7)


class Runtime:
    """Every process holds the same weights and losses, and embeds its share of each batch."""

    def __init__(self, precision: Precision = "auto", device: Device = "auto"):
        if device == "auto" and utils.parse_flag_from_env("ACCELERATE_USE_CPU"):
            device = "cpu"
        # Accelerate keeps one device for the life of a process, so a lone process does without it.
        alone = utils.get_cpu_distributed_information().world_size == 1
        group = self._group = None if alone else _join_processes(device)
        self.device: torch.device = group.device if group else find_device(device)
        self.rank: int = group.process_index if group else 0
        self.processes: int = group.num_processes if group else 1
        self.is_main = self.rank == 0
        self.bfloat16 = uses_bfloat16(precision, self.device)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """For training: a seed gives the same weights, and the caller's random state is kept."""
        device = self.device
        with ExitStack() as stack:
            others = [] if device.type == "cpu" else [device]
            stack.enter_context(torch.random.fork_rng(others, device_type=device.type))
            stack.enter_context(exact_arithmetic(device))
            if device.type == "cuda":  # The fused kernels' gradients vary from run to run.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            yield

    def main_first(self) -> AbstractContextManager[Any]:
        """Each machine's first process goes through before its others, as for a download."""
        return self._group.local_main_process_first() if self._group else nullcontext()

    def put(self, tensor: Tensor) -> Tensor:
        """`tensor` on the device. Only CUDA may copy later: MPS would read memory that is freed."""
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")

    def place(self, module: nn.Module) -> None:
        """Move `module` to the device, with the main process's weights."""
        module.to(self.device)
        for parameter in module.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        if self.processes > 1:
            if self.device.type == "cuda":
                synchronise_batch_norm(module)
            for tensor in module.state_dict().values():
                tensor.copy_(utils.broadcast(tensor.contiguous()))

    def share(self, count: int) -> Tensor:
        """The positions among `count` that this process works on.

        All shares have one length: the last ones repeat a position, which `gather` then drops.
        """
        length = -(-count // self.processes)
        return torch.arange(self.rank * length, (self.rank + 1) * length).clamp(max=count - 1)

    def gather(self, rows: Tensor, count: int) -> Tensor:
        """All `count` rows from every process's share of them, with gradients."""
        if self.processes == 1:
            return rows
        gathered: Tensor = _Gather.apply(rows, self)
        return gathered[:count]

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.processes == 1 or not tensors:
            return
        flat = utils.reduce(torch.cat([t.reshape(-1) for t in tensors]), "mean")
        for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def anywhere(self, flag: bool) -> bool:
        """Whether `flag` is set on any process."""
        if self.processes == 1:
            return flag
        return bool(utils.reduce(torch.tensor(float(flag), device=self.device), "sum"))

    def on_main[T](self, action: Callable[[], T]) -> T:
        """Run `action` on the main process alone; all get its result, or its error."""
        if self.processes == 1:
            return action()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = action()
            except (ValueError, OSError) as error:
                outcome[1] = error
        result: T
        result, failure = utils.broadcast_object_list(outcome)
        if failure is not None:
            raise failure
        return result


def _join_processes(name: Device) -> PartialState:
    device = find_device(name)
    if device.index is not None or (device.type == "mps" and name != "auto"):
        raise TrainingError(f"several processes cannot share {name}; leave the device to auto")
    # A Mac's one GPU cannot exchange gradients, and each process would train alone on it.
    return PartialState(cpu=device.type in ("cpu", "mps"), timeout=_LONGEST_WAIT)


def synchronise_batch_norm(module: nn.Module) -> None:
    """torch's own converter would drop the activation inside timm's `BatchNormAct2d`."""
    from timm.layers.norm_act import convert_sync_batchnorm  # Slow to import.

    convert_sync_batchnorm(module)


class _Gather(torch.autograd.Function):
    """Concatenates over processes. Backward sums over them, so that averaging the parameters'
    gradients afterwards gives exactly the gradient of one process on the whole batch."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, runtime: Runtime) -> Tensor:
        ctx.runtime = runtime
        gathered: Tensor = utils.gather(rows.contiguous())
        return gathered

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        runtime: Runtime = ctx.runtime
        total = utils.reduce(gradient.contiguous(), "sum")
        return total.chunk(runtime.processes)[runtime.rank], None
