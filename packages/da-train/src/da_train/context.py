"""What a step may ask of the engine."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from da_train.runtime import Runtime


@dataclass
class Context:
    runtime: Runtime
    batch_size: int
    step: int = 0
    """Steps done in this stage."""
    steps: int = 1
    """The length of this stage."""
    shared_seed: int = 0
    recorded: dict[str, Tensor] = field(default_factory=dict)

    @property
    def progress(self) -> float:
        """From 0 to 1 over this stage."""
        return self.step / self.steps

    @property
    def ramp(self) -> float:
        """2 / (1 + e^(−10·progress)) − 1: a weight that spares the early, noisy features."""
        return math.tanh(5 * self.progress)

    def embed(self, network: Callable[[Tensor], Tensor], *inputs: Tensor) -> tuple[Tensor, ...]:
        """Run `network` on this process's `inputs`; return each one's output for the whole batch.

        Inputs given together share one pass, and so BatchNorm's statistics. Call it once for each
        to keep them apart.
        """
        outputs = network(torch.cat(inputs) if len(inputs) > 1 else inputs[0])
        return tuple(self.gather(part) for part in outputs.chunk(len(inputs)))

    def gather(self, rows: Tensor) -> Tensor:
        """The whole batch's rows from this process's, with gradients."""
        return self.runtime.gather(rows, self.batch_size)

    def share(self, rows: Tensor) -> Tensor:
        """This process's rows of a whole batch: the reverse of `gather`."""
        if self.runtime.processes == 1:
            return rows
        return rows[self.runtime.put(self.runtime.share(self.batch_size))]

    def noise(self, *shape: int) -> Tensor:
        """Standard normal [batch_size, *shape], the same for any number of processes."""
        self.shared_seed += 1
        generator = torch.Generator(self.runtime.device).manual_seed(self.shared_seed)
        return torch.randn(self.batch_size, *shape, generator=generator, device=generator.device)

    def record(self, **values: Tensor) -> None:
        """Log scalars beside the losses."""
        self.recorded.update({name: value.detach() for name, value in values.items()})
