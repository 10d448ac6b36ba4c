"""Augmentation of a whole batch at once, on its device. Each image gets its own draw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

Uniform = Callable[..., Tensor]
"""`uniform(*shape)` gives numbers in [0, 1) of shape [images, *shape]."""


@dataclass(frozen=True)
class Augmentation:
    """Every strength is the largest that a draw can reach; 0 turns that change off."""

    zoom: float = 0.0
    """The log of the scale, either way."""
    crop: float = 0.0
    """The log of a further scale, inwards only."""
    stretch: float = 0.0
    """The log of the aspect ratio."""
    rotate: float = 0.0
    """Radians."""
    shear: float = 0.0
    shift: float = 0.0
    """A share of half the side."""
    flip: bool = False
    gamma: float = 0.0
    """The log of the exponent."""
    colour: float = 0.0
    """The share of each channel's contrast that can be lost."""
    cutout: float = 0.0
    """The side of a covered square, as a share of the image's."""

    def __call__(self, images: Tensor, uniform: Uniform) -> Tensor:
        """From uint8 [n, channels, size, size] to floats in [0, 1]."""
        images = self._warp(images / 255, uniform)
        if self.gamma:
            exponent = (_signed(uniform(1, 1, 1)) * self.gamma).exp()
            images = ((images + 1e-4).log() * exponent).exp().clamp(max=1)
        if self.colour:
            gain = 1 - self.colour * uniform(images.shape[1], 1, 1)
            images = images * gain + (1 - gain) * uniform(1, 1, 1)
        if self.cutout:
            images = _cut_out(images, self.cutout, uniform)
        return images

    def _warp(self, images: Tensor, uniform: Uniform) -> Tensor:
        if not any((self.zoom, self.crop, self.stretch, self.rotate, self.shear, self.shift)):
            return (
                torch.where(uniform(1, 1, 1) < 0.5, images.flip(3), images) if self.flip else images
            )
        zoom, crop, stretch, angle, shear, right, down, side = _signed(uniform(8)).unbind(1)
        height = (zoom * self.zoom - crop.abs() * self.crop).exp()
        width = height * (stretch * self.stretch).exp()
        if self.flip:
            width = width.copysign(side)
        cos, sin = (angle * self.rotate).cos(), (angle * self.rotate).sin()
        across = [width * cos, width * (shear * self.shear - sin), right * self.shift]
        matrices = torch.stack([*across, height * sin, height * cos, down * self.shift], 1)
        size = images.shape[-1]
        grid = (matrices.view(-1, 2, 3) @ _pixel_centres(size, images.device)).view(
            -1, 2, size, size
        )
        return functional.grid_sample(
            images, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False
        )


def _signed(uniform: Tensor) -> Tensor:
    return uniform * 2 - 1


def _axis(size: int, device: torch.device) -> Tensor:
    return _signed((torch.arange(size, device=device) + 0.5) / size)


@lru_cache
def _pixel_centres(size: int, device: torch.device) -> Tensor:
    """Homogeneous coordinates [3, size²]. One product with these is faster than `affine_grid`."""
    down, right = torch.meshgrid(_axis(size, device), _axis(size, device), indexing="ij")
    return torch.stack([right, down, torch.ones_like(down)]).flatten(1)


def _cut_out(images: Tensor, largest: float, uniform: Uniform) -> Tensor:
    right, down, side, shade = uniform(4, 1, 1, 1).unbind(1)
    axis = _axis(images.shape[-1], images.device)
    reach = _signed(side) * largest  # Negative for half of the images, which stay whole.
    covered = ((axis - _signed(right)).abs() < reach) & (
        (axis[:, None] - _signed(down)).abs() < reach
    )
    return torch.where(covered, shade, images)
