"""Generators and a discriminator for small images in [0, 1]. They are not shipped.

They normalise each image on its own, so they compute the same on any number of processes.
"""

import math

import torch
from torch import Tensor, nn

from da_train.errors import TrainingError
from da_train.method import Pace, Task

LARGEST_SIDE = 64
GAN = Pace(rate=0.5, momentum=0.5)

type Shape = tuple[int, int, int]


def small_image_shape(task: Task, method: str) -> Shape:
    """The task's (channels, height, width), or an error if `method` cannot draw its inputs."""
    shape = task.input_shape
    if len(shape) == 3 and max(shape[1:]) <= LARGEST_SIDE:
        return shape[0], shape[1], shape[2]
    given = f"{shape[1]}×{shape[2]} images" if len(shape) == 3 else "a frozen backbone's features"
    raise TrainingError(
        f"{method} generates small images, up to {LARGEST_SIDE}×{LARGEST_SIDE}, and cannot train "
        f"on {given}; choose a small backbone such as lenet, or another method"
    )


class Generator(nn.Module):
    """From codes [n, size] to images."""

    def __init__(self, size: int, shape: Shape, width: int):
        super().__init__()
        channels, self.rows, self.columns = shape
        seed = (2 * width, math.ceil(self.rows / 4), math.ceil(self.columns / 4))
        self.layers = nn.Sequential(
            nn.Linear(size, math.prod(seed)),
            nn.Unflatten(1, seed),
            *_activation(2 * width),
            _doubling(2 * width, width),
            *_activation(width),
            _doubling(width, channels),
            nn.Sigmoid(),
        )

    def forward(self, codes: Tensor) -> Tensor:
        images: Tensor = self.layers(codes)
        return images[..., : self.rows, : self.columns]


class Translator(nn.Module):
    """Redraws images in another domain's style, given noise [n, NOISE_SIZE].

    It adds a correction that starts at zero, so classifiers see real images from the first step.
    """

    NOISE_SIZE = 5

    def __init__(self, shape: Shape, width: int):
        super().__init__()
        channels, rows, columns = shape
        self.noise = nn.Linear(self.NOISE_SIZE, rows * columns)
        self.down = nn.Sequential(_halving(channels + 1, width), nn.ReLU())
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1),
                *_activation(width),
                nn.Conv2d(width, width, 3, padding=1),
            )
            for _ in range(2)
        )
        self.up = _doubling(width, channels)
        for parameter in self.up.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, noise: Tensor) -> Tensor:
        rows, columns = images.shape[2:]
        maps = self.down(torch.cat([images, self.noise(noise).view(-1, 1, rows, columns)], 1))
        for block in self.blocks:
            maps = maps + block(maps)
        correction: Tensor = self.up(maps)
        return images + correction[..., :rows, :columns]


class ImageDiscriminator(nn.Sequential):
    """From images to [n, outputs]."""

    def __init__(self, shape: Shape, width: int, outputs: int = 1):
        channels, rows, columns = shape
        super().__init__(
            _halving(channels, width),
            nn.LeakyReLU(0.2, inplace=True),
            _halving(width, 2 * width),
            nn.LeakyReLU(0.2, inplace=True),
            _halving(2 * width, 4 * width),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Flatten(),
            nn.Linear(4 * width * math.ceil(rows / 8) * math.ceil(columns / 8), outputs),
        )


def _halving(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, stride=2, padding=1)


def _doubling(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1)


def _activation(channels: int) -> list[nn.Module]:
    return [nn.GroupNorm(1, channels), nn.ReLU(inplace=True)]
