"""Small networks on embeddings, which help in training and are not shipped.

None has dropout or BatchNorm, so they compute the same on any number of processes.
"""

import torch
from torch import Tensor, nn

from da_train.method import Pace

# An adversary's goal keeps moving, and the usual momentum makes it overshoot.
ADVERSARY = Pace(momentum=0.5)


class Discriminator(nn.Sequential):
    """From features [n, size] to one logit each, [n], positive for the source."""

    def __init__(self, size: int, width: int):
        super().__init__(
            nn.Linear(size, width),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Linear(width, width),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Linear(width, 1),
            nn.Flatten(0),
        )


class PairDiscriminator(nn.Module):
    """From embeddings [n, size] and [m, size] to the logits of each pair's group, [n, m, 4]."""

    def __init__(self, size: int, width: int):
        super().__init__()
        # One layer on a concatenated pair, split so that each member passes through it once.
        self.first, self.second = nn.Linear(size, width), nn.Linear(size, width, bias=False)
        self.groups = nn.Linear(width, 4)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        logits: Tensor = self.groups((self.first(first)[:, None] + self.second(second)).relu_())
        return logits


class Conditioning(nn.Module):
    """Embeddings ⊗ class probabilities, or a fixed random sketch of that when it is too wide."""

    WIDEST_PRODUCT = 4096
    SKETCH_SIZE = 1024

    embedding_map: Tensor
    class_map: Tensor

    def __init__(self, embedding_size: int, num_classes: int):
        super().__init__()
        self.exact = embedding_size * num_classes <= self.WIDEST_PRODUCT
        self.size = embedding_size * num_classes if self.exact else self.SKETCH_SIZE
        if not self.exact:
            self.register_buffer("embedding_map", torch.randn(embedding_size, self.size))
            self.register_buffer("class_map", torch.randn(num_classes, self.size))

    def forward(self, embeddings: Tensor, probabilities: Tensor) -> Tensor:
        if self.exact:
            return (embeddings[:, :, None] * probabilities[:, None]).flatten(1)
        sketch = (embeddings @ self.embedding_map) * (probabilities @ self.class_map)
        return sketch.div(self.size**0.5)
