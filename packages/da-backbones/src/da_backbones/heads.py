"""From an embedding to class scores."""

from collections.abc import Sequence
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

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


class DirectionHead(nn.Module):
    """A linear classifier over frozen features. Its logits are log-probabilities.

    Each block of the features is scaled to length one. Then it scores the direction from a
    domain's centre to the image, in a whitened space.
    """

    def __init__(self, blocks: Sequence[int], width: int, num_classes: int):
        super().__init__()
        self.blocks = tuple(blocks)

        def empty(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape), requires_grad=False)

        self.whitening, self.centre = empty(sum(blocks), width), empty(width)
        self.weight, self.bias = empty(num_classes, width), empty(num_classes)

    @classmethod
    def of(cls, blocks: Sequence[int], **tensors: Tensor) -> Self:
        num_classes, width = tensors["weight"].shape
        head = cls(blocks, width, num_classes)
        head.load_state_dict(tensors)
        return head

    def forward(self, features: Tensor) -> Tensor:
        directions = normalize(unit_blocks(features, self.blocks) @ self.whitening - self.centre)
        logits: Tensor = linear(directions, self.weight, self.bias)
        return logits.log_softmax(1)

    def describe(self) -> dict[str, Any]:
        return {"type": "direction", "blocks": list(self.blocks), "width": len(self.centre)}


def unit_blocks(features: Tensor, blocks: Sequence[int]) -> Tensor:
    """Rows of length one, in which each block of columns counts the same."""
    parts = [normalize(part) for part in features.split(list(blocks), 1)]
    return torch.cat(parts, 1).mul(len(parts) ** -0.5)


Head = LinearHead | LogitsHead | PrototypeHead | DirectionHead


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
    if description["type"] == "direction":
        if sum(description["blocks"]) != embedding_size:
            raise ValueError(f"the head's `blocks` must add up to {embedding_size} features")
        return DirectionHead(description["blocks"], description["width"], num_classes)
    raise ModelError(f"unknown head {description['type']!r}")
