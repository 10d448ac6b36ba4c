"""Several domains as one."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from da_data.domain import Domain
from da_data.errors import DataError


class _Chain(Sequence[str | bytes]):
    def __init__(self, domains: Sequence[Domain]):
        self.domains, self.starts = domains, [0, *accumulate(map(len, domains))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        part = bisect_right(self.starts, index) - 1
        return self.domains[part].image(index - self.starts[part])


def joined(domains: Sequence[Domain]) -> Domain:
    """Their images in turn, as its `rows` number them. All must have the same `classes`."""
    first, *others = domains
    if not others:
        return first
    name = " and ".join(domain.name for domain in domains)
    if len(ranges := {domain.value_range for domain in domains} - {None}) > 1:
        raise DataError(f"{name} take one ?range=")
    store, public = _Chain(domains), [domain.public_name or "" for domain in domains]
    return replace(
        first,
        name=name,
        store=store,
        rows=np.arange(len(store)),
        labels=None
        if first.labels is None
        else np.concatenate([x.required_labels() for x in domains]),
        skipped=tuple(entry for domain in domains for entry in domain.skipped),
        digests=(),
        public_name=" and ".join(public) if all(public) else None,
        value_range=next(iter(ranges), None),
        rules=tuple(f"{domain.name}: {rule}" for domain in domains for rule in domain.rules),
    )
