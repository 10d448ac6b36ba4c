"""From an embedding to class scores."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from da_backbones.errors import ModelError

PrototypeSet = Literal["source", "target", "combined"]


class LinearHead(nn.Linear):
    """A linear layer from embeddings to logits."""

    def describe(self) -> dict[str, Any]:
        return {"type": "linear"}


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


Head = LinearHead | PrototypeHead


def empty_head(description: dict[str, Any], embedding_size: int, num_classes: int) -> Head:
    """The head that `describe` describes, ready for its weights."""
    if description["type"] == "linear":
        return LinearHead(embedding_size, num_classes)
    if description["type"] == "prototypes":
        means = torch.zeros(num_classes, embedding_size)
        return PrototypeHead(means, means, means, description["use"], description["temperature"])
    raise ModelError(f"unknown head {description['type']!r}")
