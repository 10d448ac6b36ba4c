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
from da_data.pools import DiskPool, Pool, as_input
from da_data.sampling import Sampler

Augment = Callable[[Tensor, Uniform], Tensor]

_DOMAIN_OF = {"source": "source", "shots": "shots", "target": "target", "target_strong": "target"}
_LABELS_OF = {"source": "source_labels", "shots": "shot_labels"}


@dataclass
class Batches:
    """Call it with a range of steps and the views wanted, for one dict of tensors a step.

    The views are `source`, `shots`, `target` and `target_strong`, a second view of the same
    target images. `source_labels` and `shot_labels` come with theirs.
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

        def read(step: int) -> dict[str, Tensor]:
            tensors = {}
            for domain in domains:
                indices = getattr(sampler, domain)(step)
                tensors[domain] = self.pools[domain].take(self._own(torch.from_numpy(indices)))
                if domain in _LABELS_OF:
                    tensors[_LABELS_OF[domain]] = torch.from_numpy(self.labels[domain][indices])
            if self.device.type == "cuda":
                return {name: t.pin_memory() if t.is_cpu else t for name, t in tensors.items()}
            return tensors

        on_disk = any(isinstance(self.pools[domain], DiskPool) for domain in domains)
        for step, raw in zip(
            steps, _ahead(read, steps) if on_disk else map(read, steps), strict=True
        ):
            placed = {name: t.to(self.device, non_blocking=True) for name, t in raw.items()}
            labels = {name: t for name, t in placed.items() if name not in domains}
            yield labels | {
                view: self._view(view, placed[_DOMAIN_OF[view]], step) for view in views
            }

    def _own(self, rows: Tensor) -> Tensor:
        return rows if self.share is None else rows[self.share]

    def _view(self, view: str, rows: Tensor, step: int) -> Tensor:
        if view not in self.augment:
            return as_input(rows)
        entropy = [self.seed, step, list(_DOMAIN_OF).index(view), 1]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        generator = torch.Generator(self.device).manual_seed(seed)

        def uniform(*shape: int) -> Tensor:
            # Drawn for the whole batch, so that an image's draw is the same on any process.
            whole = torch.rand(self.batch_size, *shape, generator=generator, device=self.device)
            return self._own(whole)

        return self.augment[view](rows, uniform)


def _ahead(read: Callable[[int], dict[str, Tensor]], steps: range) -> Iterator[dict[str, Tensor]]:
    """Read the next two steps while this one trains."""
    with ThreadPoolExecutor(1) as thread:
        pending = [thread.submit(read, step) for step in steps[:2]]
        for step in steps[2:]:
            pending.append(thread.submit(read, step))
            yield pending.pop(0).result()
        yield from (future.result() for future in pending)
