"""A fitted model, and what is kept of its answers."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from da_adapt.fit.feed import Feed
from da_adapt.run.candidate import EMBEDDED, MAPPED, Outputs, View
from da_backbones import Encoder, Head
from da_train.selection import Predictions

_WATCHED_IMAGES, _WATCHED_STREAMED_IMAGES = 400, 64
_SOURCE_IMAGES, _SOURCE_STREAMED_IMAGES = 2_000, 250

type Seen = Callable[[str, Tensor], tuple[Tensor, Tensor]]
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
    extras: dict[str, Tensor] = field(default_factory=dict)
    """What a solver was told of the features, which a refit needs again."""

    def encoder(self, initial: Encoder) -> Encoder:
        if isinstance(self.network, Encoder):
            return self.network
        # The frozen backbone is shared between the models of a run, not copied.
        encoder = copy.deepcopy(initial, {id(initial.features): initial.features})
        encoder.embedding.load_state_dict(self.network.state_dict())
        return encoder

    @torch.no_grad()
    def outputs(self, feed: Feed) -> tuple[Outputs, dict[str, Tensor]]:
        """What the model says of each role's first images, and its encoder's outputs."""
        feed, head = self.feed or feed, copy.deepcopy(self.head).cpu()
        limits = {} if feed.settings.frozen else {"target": EMBEDDED}
        limits["source"] = _SOURCE_STREAMED_IMAGES if feed.streamed else _SOURCE_IMAGES
        predictions, embeddings = {}, {}
        for role, pool in feed.pools.items():
            positions = predicted = feed.spread(role, limits.get(role, len(pool)))
            if role == "source":  # A refit needs every class, however rare.
                first = feed.spread(role, EMBEDDED) if feed.settings.frozen else predicted
                positions = torch.cat([first, self.final["source_positions"]]).unique()
                embeddings["source_positions"] = positions
            parts = []
            for some in positions.split(len(positions) if role == "source" else EMBEDDED):
                rows = feed.run(self.network, role, some)
                embeddings.setdefault(role, rows)
                parts.append(Predictions.of(head, rows[: len(predicted)]))
            predictions[role] = Predictions.joined(parts)
        return Outputs(predictions, self.final, self.snapshots), embeddings | self.extras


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
