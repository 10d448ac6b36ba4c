"""Training batches. Each is a function of the seed and the step, so any step can come first."""

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from da_data.augment import Uniform
from da_data.domain import Indices
from da_data.errors import DataError
from da_data.pools import DiskPool, Pool, TensorPool, as_input, moved
from da_data.sampling import Sampler

type Augment = Callable[[Tensor, Uniform], Tensor]

_DOMAIN_OF = {
    "source": "source",
    "shots": "shots",
    "target": "target",
    "target_strong": "target",
    "source_plain": "source",
}
_LABELS_OF = {"source": "source_labels", "shots": "shot_labels"}
_VALUES_AT_ONCE, _MOST_STEPS_AT_ONCE = 2**19, 16


@dataclass
class Batches:
    """Call it with a range of steps and the views wanted, for one dict of tensors a step.

    The views are `source`, `shots` and `target`, and second views of the same images:
    `target_strong` and `source_plain`. `source_labels` and `shot_labels` come with theirs.
    """

    pools: Mapping[str, Pool]
    """By domain: `source`, and any of `target` and `shots`."""
    labels: Mapping[str, Indices]
    """Of `source` and `shots`."""
    batch_size: int
    seed: int = 0
    augment: Mapping[str, Augment] = field(default_factory=dict)
    """By view."""
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    share: Tensor | None = None
    """The positions in each batch whose images this process reads. Labels are always whole."""

    def __call__(self, steps: range, views: Collection[str]) -> Iterator[dict[str, Tensor]]:
        domains = {_DOMAIN_OF[view] for view in views}
        if missing := domains - self.pools.keys():
            raise DataError(f"there is no {min(missing)} data to make batches from")
        target_size = len(self.pools.get("target", ()))
        sampler = Sampler(
            self.labels["source"], self.labels.get("shots"), target_size, self.batch_size, self.seed
        )

        def read(block: range) -> dict[str, Tensor]:
            tensors = {}
            for domain in domains:
                indices = np.stack([getattr(sampler, domain)(step) for step in block])
                tensors[domain] = self.pools[domain].take(self._own(torch.from_numpy(indices)))
                if domain in _LABELS_OF:
                    labels = self.labels[domain][indices.ravel()]
                    tensors[_LABELS_OF[domain]] = torch.from_numpy(labels)
            if self.device.type == "cuda":
                return {name: t.pin_memory() if t.is_cpu else t for name, t in tensors.items()}
            return tensors

        pools = [self.pools[domain] for domain in domains]
        length = min(map(self._steps_at_once, pools), default=1)
        blocks = [steps[start : start + length] for start in range(0, len(steps), length)]
        on_disk = any(isinstance(pool, DiskPool) for pool in pools)
        for block, raw in zip(blocks, (_ahead if on_disk else map)(read, blocks), strict=True):
            placed = {name: moved(t, self.device) for name, t in raw.items()}
            ready = {name: t for name, t in placed.items() if name not in domains}
            ready |= {view: self._view(view, placed[_DOMAIN_OF[view]], block) for view in views}
            for parts in zip(*(t.chunk(len(block)) for t in ready.values()), strict=True):
                yield dict(zip(ready, parts, strict=True))

    def _steps_at_once(self, pool: Pool) -> int:
        """Small batches are made several at a time, as each operation has a fixed cost."""
        if not isinstance(pool, TensorPool):
            return 1
        values = self.batch_size * pool.rows.shape[1:].numel()
        return max(1, min(_MOST_STEPS_AT_ONCE, _VALUES_AT_ONCE // values))

    def _own(self, rows: Tensor) -> Tensor:
        """From [steps, batch_size, ...] to this process's rows, one step after another."""
        if self.share is not None:
            rows = rows[:, moved(self.share, rows.device)]
        return rows.flatten(0, 1)

    def _view(self, view: str, rows: Tensor, block: range) -> Tensor:
        if view not in self.augment:
            return as_input(rows)
        generators = [self._generator(view, step) for step in block]

        def uniform(*shape: int) -> Tensor:
            # Drawn for the whole batch, so that an image's draw is the same on any process.
            draws = torch.empty(len(block), self.batch_size, *shape, device=self.device)
            for of_step, generator in zip(draws, generators, strict=True):
                of_step.uniform_(generator=generator)
            return self._own(draws)

        return self.augment[view](rows, uniform)

    def _generator(self, view: str, step: int) -> torch.Generator:
        entropy = [self.seed, step, list(_DOMAIN_OF).index(view), 1]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        return torch.Generator(self.device).manual_seed(seed)


def _ahead(
    read: Callable[[range], dict[str, Tensor]], blocks: list[range]
) -> Iterator[dict[str, Tensor]]:
    """Read the next two blocks while this one trains."""
    with ThreadPoolExecutor(1) as thread:
        pending = [thread.submit(read, block) for block in blocks[:2]]
        for block in blocks[2:]:
            pending.append(thread.submit(read, block))
            yield pending.pop(0).result()
        yield from (future.result() for future in pending)
