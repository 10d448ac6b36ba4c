"""Passes over a whole domain, split between the processes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from da_backbones import exact_arithmetic
from da_train.runtime import Runtime


@torch.no_grad()
def sweep(
    runtime: Runtime,
    network: nn.Module,
    take: Callable[[Tensor], Tensor],
    count: int,
    batch_size: int,
    bfloat16: bool = False,
) -> Tensor:
    """The float32 outputs of `network` for positions 0 to `count` − 1, each once, in order.

    `take` gives the inputs at some positions. Every process gets the whole result, on the CPU.
    """
    network.eval()
    outputs = []
    for positions in torch.arange(count).split(batch_size * runtime.processes):
        inputs = take(positions[runtime.share(len(positions))]).to(runtime.device)
        with (
            exact_arithmetic(runtime.device),
            torch.autocast(runtime.device.type, torch.bfloat16, enabled=bfloat16),
        ):
            rows = network(inputs)
        outputs.append(runtime.gather(rows.float(), len(positions)).cpu())
    return torch.cat(outputs)
