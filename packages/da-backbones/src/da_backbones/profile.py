"""What a model keeps of the images that it was adapted to, to compare later ones with."""

import torch
from torch import Tensor, nn


class Profile(nn.Module):
    """Statistics of groups of images, by predicted class. It holds no image's own embedding."""

    counts: Tensor
    """How many images were given each class."""
    means: Tensor
    """Each class's mean embedding. A rare class has the mean of all."""
    spreads: Tensor
    """Each class's mean squared distance from that."""
    directions: Tensor
    """In how many directions, in effect, the images spread."""
    unfamiliar: Tensor
    """How many of each class were unfamiliar."""

    def __init__(self, classes: int, size: int):
        super().__init__()
        by_class = dict.fromkeys(("counts", "spreads", "unfamiliar"), (classes,))
        for name, shape in {**by_class, "means": (classes, size), "directions": ()}.items():
            self.register_buffer(name, torch.zeros(shape))
