"""Giving a model its sense of which images are unlike all that it knows."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from da_adapt.run.candidate import Outputs
from da_backbones import Familiarity

_KNOWN, _SCORED = ("source", "target", "shots"), ("target", "test", "other")


@torch.no_grad()
def with_familiarity(
    outputs: Outputs, embeddings: Mapping[str, Tensor], known: Mapping[str, Tensor]
) -> tuple[Familiarity, Outputs]:
    """Fitted to the training roles of `known`, with its scores for `embeddings` in `outputs`."""
    familiarity = Familiarity.fit(torch.cat([known[role] for role in _KNOWN if role in known]))
    scores = {role: familiarity(embeddings[role]) for role in _SCORED if role in embeddings}
    return familiarity, replace(outputs, unfamiliar=scores)
