"""Device, precision and processes, as `accelerate launch` set them up."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast, broadcast_object_list
from torch import Tensor, nn

from da_backbones import Precision, uses_bfloat16

T = TypeVar("T")


class Runtime:
    """Every process holds the same weights and losses, and embeds its share of each batch."""

    def __init__(self, precision: Precision = "auto"):
        # Accelerate joins CPU processes into a group only when told that they are on the CPU.
        self.accelerator = Accelerator(cpu=not torch.accelerator.is_available())
        self.device: torch.device = self.accelerator.device
        self.rank: int = self.accelerator.process_index
        self.processes: int = self.accelerator.num_processes
        self.is_main: bool = self.accelerator.is_main_process
        self.bfloat16 = uses_bfloat16(precision, self.device)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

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
                tensor.copy_(broadcast(tensor.contiguous()))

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
        flat = self.accelerator.reduce(torch.cat([t.reshape(-1) for t in tensors]), "mean")
        for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def anywhere(self, flag: bool) -> bool:
        """Whether `flag` is set on any process."""
        if self.processes == 1:
            return flag
        return bool(self.accelerator.reduce(torch.tensor(float(flag), device=self.device), "sum"))

    def on_main(self, action: Callable[[], T]) -> T:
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
        result, failure = broadcast_object_list(outcome)
        if failure is not None:
            raise failure
        return result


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
        gathered: Tensor = runtime.accelerator.gather(rows.contiguous())
        return gathered

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        runtime: Runtime = ctx.runtime
        total = runtime.accelerator.reduce(gradient.contiguous(), "sum")
        return total.chunk(runtime.processes)[runtime.rank], None
