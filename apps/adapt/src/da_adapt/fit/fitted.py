"""A fitted model, and what is kept of its answers."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from da_adapt.fit.feed import Feed
from da_adapt.run.candidate import MAPPED, Outputs, View
from da_backbones import Encoder, Head
from da_train.selection import Predictions

_WATCHED_IMAGES, _WATCHED_STREAMED_IMAGES = 400, 64
_SOURCE_IMAGES, _SOURCE_STREAMED_IMAGES = 2_000, 250
_TARGET_IMAGES = 10_000
"""For a network that is trained. Frozen features are at hand, so all of those are predicted."""

Seen = Callable[[str, Tensor], tuple[Tensor, Tensor]]
"""From a role and positions in it to their embeddings and logits."""


@dataclass(frozen=True)
class Fitted:
    network: nn.Module
    """What the feed's tensors go into: the encoder, or only its embedding layer."""
    head: Head
    final: View
    snapshots: dict[int, View] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    feed: Feed | None = None
    """The data as this model takes it, if that differs from the run's."""

    def encoder(self, initial: Encoder) -> Encoder:
        if isinstance(self.network, Encoder):
            return self.network
        # The frozen backbone is shared between the models of a run, not copied.
        encoder = copy.deepcopy(initial, {id(initial.features): initial.features})
        encoder.embedding.load_state_dict(self.network.state_dict())
        return encoder

    def outputs(self, feed: Feed) -> Outputs:
        feed = self.feed or feed
        limits = {"source": _SOURCE_STREAMED_IMAGES if feed.streamed else _SOURCE_IMAGES}
        limits |= {} if feed.settings.frozen else {"target": _TARGET_IMAGES}
        likeliest, predictions = _Likeliest(self.network, self.head).to(feed.runtime.device), {}
        for role, pool in feed.pools.items():
            rows = feed.run(likeliest, role, feed.spread(role, limits.get(role, len(pool))))
            predictions[role] = Predictions(*rows.chunk(2, dim=1))
        return Outputs(predictions, self.final, self.snapshots)


class _Likeliest(nn.Module):
    """The top classes beside their probabilities, so that a pass keeps few numbers an image."""

    def __init__(self, network: nn.Module, head: Head):
        super().__init__()
        self.network, self.head = network, head

    def forward(self, inputs: Tensor) -> Tensor:
        embeddings = self.network(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            classes, probabilities = Predictions.from_logits(self.head(embeddings))
        return torch.cat([classes.float(), probabilities], 1)


def watched_positions(feed: Feed) -> dict[str, Tensor]:
    """The fixed images of each domain that the report follows."""
    return feed.sample(_WATCHED_STREAMED_IMAGES if feed.streamed else _WATCHED_IMAGES)


@torch.no_grad()
def view_of(watched: dict[str, Tensor], seen: Seen, mapped: int) -> View:
    view: View = {}
    for role, chosen in watched.items():
        embeddings, logits = seen(role, chosen)
        view[f"{role}_confidence"], view[f"{role}_labels"] = logits.softmax(1).max(1)
        view[f"{role}_embeddings"] = embeddings[:mapped].bfloat16()
    return view


def final_view(feed: Feed, seen: Seen) -> View:
    watched = watched_positions(feed)
    return view_of(watched, seen, MAPPED) | {f"{r}_positions": at for r, at in watched.items()}
