"""Passes over a whole domain, split between the processes."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor, nn

from da_backbones import exact_arithmetic
from da_train.runtime import Runtime

type Step = Callable[[Tensor], Tensor]


def sweep(
    runtime: Runtime,
    network: nn.Module,
    take: Step,
    count: int,
    batch_size: int,
    bfloat16: bool = False,
) -> Tensor:
    """The float32 outputs of `network` for positions 0 to `count` − 1, each once, in order.

    `take` gives the inputs at some positions. Every process gets the whole result, on the CPU.
    """
    network.eval()

    def run(inputs: Tensor) -> Tensor:
        with torch.autocast(runtime.device.type, torch.bfloat16, enabled=bfloat16):
            rows: Tensor = network(inputs)
        return rows

    return _sweep(runtime, run, partial(map, take), count, batch_size)


def streamed_sweep(runtime: Runtime, run: Step, read: Step, count: int, batch_size: int) -> Tensor:
    """As `sweep`, while another thread reads the next batch into the CPU's memory."""
    with ThreadPoolExecutor(1) as reader:
        return _sweep(runtime, run, partial(reader.map, read, buffersize=1), count, batch_size)


@torch.no_grad()
def _sweep(
    runtime: Runtime,
    run: Step,
    take_each: Callable[[Iterator[Tensor]], Iterator[Tensor]],
    count: int,
    batch_size: int,
) -> Tensor:
    batches = torch.arange(count).split(batch_size * runtime.processes)
    shares = take_each(positions[runtime.share(len(positions))] for positions in batches)
    outputs = []
    for positions, inputs in zip(batches, shares, strict=True):
        with exact_arithmetic(runtime.device):
            rows = run(inputs.to(runtime.device))
        outputs.append(runtime.gather(rows.float(), len(positions)).cpu())
    return torch.cat(outputs)
