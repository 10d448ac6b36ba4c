"""Augmentation of a whole batch at once, on its device. Each image gets its own draw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

type Uniform = Callable[..., Tensor]
"""`uniform(*shape)` gives numbers in [0, 1) of shape [images, *shape]."""

_KNOTS = 4
_LONGEST = 1.2
"""The log of how far a cut-out's sides stretch. Thin ones teach that a stray stroke is nothing."""
_CENTRAL = 0.6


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
    bend: float = 0.0
    """A smooth local shift, as a share of half the side."""
    flip: bool = False
    plain_margin: bool = False
    """Fill what a warp uncovers with the corners' colour, in place of the nearest edge's."""
    blur: float = 0.0
    """A Gaussian's standard deviation, as a share of the side."""
    full_range: bool = False
    """Stretch each image to span 0 to 1, so that what follows is as strong on a faint one."""
    gamma: float = 0.0
    """The log of the exponent."""
    cutout: float = 0.0
    """The mean side of a covered rectangle, as a share of the image's."""
    colour: float = 0.0
    """The share of each channel's contrast that can be lost."""
    invert: float = 0.0
    """The chance of a negative. Each channel is turned again with a third of that chance."""
    lighting: float = 0.0
    """A smooth change of brightness across each channel."""
    noise: float = 0.0

    def __call__(self, images: Tensor, uniform: Uniform) -> Tensor:
        """From uint8 [n, channels, size, size] to floats in [0, 1]."""
        # Arithmetic that broadcasts over pixels is several times slower on channels-last.
        images = self._warp(images.contiguous() / 255, uniform)
        if self.blur:
            images = _blurred(images, self.blur * uniform(1, 1).square())
        if self.full_range:
            low, high = images.amin((1, 2, 3), True), images.amax((1, 2, 3), True)
            images = (images - low).div_((high - low).clamp_min(1e-2))
        if self.gamma:
            exponent = (_signed(uniform(1, 1, 1)) * self.gamma).exp()
            images = (images + 1e-4).log_().mul_(exponent).exp_()
        if self.cutout:
            images = _cut_out(images, self.cutout, uniform)
        return self._relight(images, uniform).clamp_(0, 1)

    def _warp(self, images: Tensor, uniform: Uniform) -> Tensor:
        moves = (self.zoom, self.crop, self.stretch, self.rotate, self.shear, self.shift, self.bend)
        if not (any(moves) or self.flip):
            return images
        zoom, crop, stretch, angle, shear, right, down, side = _signed(uniform(8)).unbind(1)
        height = (zoom * self.zoom - crop.abs() * self.crop).exp()
        width = height * (stretch * self.stretch).exp()
        if self.flip:
            width = width.copysign(side)
        cos, sin = (angle * self.rotate).cos(), (angle * self.rotate).sin()
        across = [width * cos, width * (shear * self.shear - sin), right * self.shift]
        matrices = torch.stack([*across, height * sin, height * cos, down * self.shift], 1)
        size = images.shape[-1]
        grid = (matrices.view(-1, 3) @ _pixel_centres(size, images.device)).view(-1, 2, size, size)
        if self.bend:
            grid += _smooth(_signed(uniform(2, _KNOTS, _KNOTS)) * self.bend, size)
        grid = grid.permute(0, 2, 3, 1)
        if not self.plain_margin:
            return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
        paper = images[..., :: size - 1, :: size - 1].mean((2, 3), keepdim=True)
        return functional.grid_sample(images - paper, grid, align_corners=False).add_(paper).relu_()

    def _relight(self, images: Tensor, uniform: Uniform) -> Tensor:
        _, channels, size, _ = images.shape
        if self.colour or self.invert:
            gain = 1 - self.colour * uniform(channels, 1, 1)
            middle = gain / 2 + (1 - gain) * uniform(1, 1, 1)
            turned = (uniform(1, 1, 1) < self.invert) ^ (uniform(channels, 1, 1) < self.invert / 3)
            gain = torch.where(turned, -gain, gain)
            images = images.mul_(gain).add_(middle - gain / 2)
        if self.lighting:
            knots = _signed(uniform(channels, _KNOTS, _KNOTS)) * uniform(1, 1, 1)
            images += _smooth(knots * self.lighting, size)
        if self.noise:
            images += _signed(uniform(1, size, size)) * (self.noise * uniform(1, 1, 1))
        return images


def _signed(uniform: Tensor) -> Tensor:
    return uniform * 2 - 1


def _axis(size: int, device: torch.device) -> Tensor:
    return _signed((torch.arange(size, device=device) + 0.5) / size)


@lru_cache
def _pixel_centres(size: int, device: torch.device) -> Tensor:
    """Homogeneous coordinates [3, size²]. One product with these is faster than `affine_grid`."""
    down, right = torch.meshgrid(_axis(size, device), _axis(size, device), indexing="ij")
    return torch.stack([right, down, torch.ones_like(down)]).flatten(1)


def _smooth(knots: Tensor, size: int) -> Tensor:
    """Maps [n, c, size, size] that pass through the knots [n, c, 4, 4]."""
    return torch.unflatten(knots.flatten(2) @ _knot_maps(size, knots.device), 2, (size, size))


@lru_cache
def _knot_maps(size: int, device: torch.device) -> Tensor:
    each = torch.eye(_KNOTS**2, device=device).view(-1, 1, _KNOTS, _KNOTS)
    return functional.interpolate(each, size, mode="bicubic", align_corners=True).flatten(1)


def _blurred(images: Tensor, sigma: Tensor) -> Tensor:
    """As two matrix products, since a convolution has one kernel for the whole batch."""
    axis = _axis(images.shape[-1], images.device) / 2
    exponents = (axis - axis[:, None]).square() / (-2 * sigma.square() - 1e-8)
    # The floor keeps denormal numbers, which are slow, out of the products.
    weights = exponents.clamp_min_(-20).softmax(2)
    across = (images.flatten(1, 2) @ weights.mT).view(images.shape)
    return weights[:, None] @ across


def _cut_out(images: Tensor, largest: float, uniform: Uniform) -> Tensor:
    right, down, side, shade, aspect = uniform(5, 1, 1, 1).unbind(1)
    axis = _axis(images.shape[-1], images.device)
    reach, aspect = side * largest, (_signed(aspect) * _LONGEST).exp()
    columns = ((axis - _signed(right) * _CENTRAL).abs() < reach * aspect).float()
    rows = ((axis[:, None] - _signed(down) * _CENTRAL).abs() < reach / aspect).float()
    return images.lerp_(shade, rows * columns)
