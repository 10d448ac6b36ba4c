"""From an embedding to class scores."""

from collections.abc import Sequence
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from da_backbones.errors import ModelError

PrototypeSet = Literal["source", "target", "combined"]


class LinearHead(nn.Linear):
    """A linear layer from embeddings to logits."""

    def describe(self) -> dict[str, Any]:
        return {"type": "linear"}


class LogitsHead(nn.Identity):
    """For a network that ends in a classifier of its own."""

    def describe(self) -> dict[str, Any]:
        return {"type": "logits"}


class PrototypeHead(nn.Module):
    """Scores each class by −‖embedding − prototype‖² / temperature.

    It keeps TPN's three sets of prototypes; `use` names the one that classifies.
    """

    source: Tensor
    target: Tensor
    combined: Tensor

    def __init__(
        self,
        source: Tensor,
        target: Tensor,
        combined: Tensor,
        use: PrototypeSet = "combined",
        temperature: float = 1.0,
    ):
        super().__init__()
        if use not in get_args(PrototypeSet):
            raise ModelError(f"unknown prototype set {use!r}")
        self.use, self.temperature = use, temperature
        for name, means in zip(get_args(PrototypeSet), (source, target, combined), strict=True):
            self.register_buffer(name, means.clone())

    def forward(self, embeddings: Tensor) -> Tensor:
        # The embedding's own squared length is the same for every class, so softmax ignores it.
        means = self.get_buffer(self.use)
        return (2 * embeddings @ means.T - means.square().sum(1)) / self.temperature

    def describe(self) -> dict[str, Any]:
        return {"type": "prototypes", "use": self.use, "temperature": self.temperature}


class MixtureHead(nn.Module):
    """A weighted vote of linear classifiers over frozen features. Its logits are log-probabilities.

    Each block of the features is scaled to length one. Then each member scores the direction
    from its own centre to the image, in the whitened space that all members share.
    """

    def __init__(self, blocks: Sequence[int], width: int, members: int, num_classes: int):
        super().__init__()
        self.blocks = tuple(blocks)

        def empty(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape), requires_grad=False)

        self.whitening, self.centres = empty(sum(blocks), width), empty(members, width)
        self.weight, self.bias = empty(members, num_classes, width), empty(members, num_classes)
        self.log_votes = empty(members)

    @classmethod
    def of(cls, blocks: Sequence[int], **tensors: Tensor) -> Self:
        members, num_classes, width = tensors["weight"].shape
        head = cls(blocks, width, members, num_classes)
        head.load_state_dict(tensors)
        return head

    def forward(self, features: Tensor) -> Tensor:
        whitened = unit_blocks(features, self.blocks) @ self.whitening
        directions = normalize(whitened - self.centres[:, None], dim=2)
        logits: Tensor = directions @ self.weight.mT + self.bias[:, None]
        return (logits.log_softmax(2) + self.log_votes[:, None, None]).logsumexp(0)

    def describe(self) -> dict[str, Any]:
        members, width = self.centres.shape
        return {"type": "mixture", "blocks": list(self.blocks), "width": width, "members": members}


def unit_blocks(features: Tensor, blocks: Sequence[int]) -> Tensor:
    """Rows of length one, in which each block of columns counts the same."""
    parts = [normalize(part) for part in features.split(list(blocks), 1)]
    return torch.cat(parts, 1).mul(len(parts) ** -0.5)


Head = LinearHead | LogitsHead | PrototypeHead | MixtureHead


def empty_head(description: dict[str, Any], embedding_size: int, num_classes: int) -> Head:
    """The head that `describe` describes, ready for its weights."""
    if description["type"] == "linear":
        return LinearHead(embedding_size, num_classes)
    if description["type"] == "logits":
        if embedding_size != num_classes:
            raise ModelError(f"the network has {embedding_size} outputs for {num_classes} classes")
        return LogitsHead()
    if description["type"] == "prototypes":
        means = torch.zeros(num_classes, embedding_size)
        return PrototypeHead(means, means, means, description["use"], description["temperature"])
    if description["type"] == "mixture":
        if sum(description["blocks"]) != embedding_size:
            raise ValueError(f"the head's `blocks` must add up to {embedding_size} features")
        blocks, width, members = (description[key] for key in ("blocks", "width", "members"))
        return MixtureHead(blocks, width, members, num_classes)
    raise ModelError(f"unknown head {description['type']!r}")
