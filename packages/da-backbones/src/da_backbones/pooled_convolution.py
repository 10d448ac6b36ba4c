"""A convolution and the 2×2 max-pool after it, as one matrix product.

With few channels, a CPU's convolution and pooling kernels leave much of each vector idle. Here the
batch is the innermost axis, so every copy and comparison runs along whole vectors, and the four
outputs that a pool compares come from one patch that is a pixel larger than the kernel.
"""

from itertools import product
from typing import Any

import torch
from torch import Tensor

_CORNERS = tuple(product((0, 1), repeat=2))


def pooled_convolution(images: Tensor, weight: Tensor) -> Tensor:
    """`max_pool2d(conv2d(images, weight), 2)`, for a square kernel of odd size."""
    maps = images.permute(1, 2, 3, 0).contiguous()
    pooled: Tensor = _PooledConvolution.apply(maps, weight.permute(0, 2, 3, 1))
    return pooled.permute(3, 0, 1, 2)


class _PooledConvolution(torch.autograd.Function):
    """Of maps [channels, height, width, n] with a weight [outputs, size, size, channels]."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor) -> Tensor:
        outputs, size, _, channels = weight.shape
        kernels = weight.new_zeros(2, 2, outputs, size + 1, size + 1, channels)
        for corner in _corners(kernels):
            corner.copy_(weight)
        windows = _windows(maps, size + 1)
        patches = windows.reshape(windows.shape[:3].numel(), -1)
        candidates = (kernels.view(4 * outputs, -1) @ patches).view(2, 2, -1, *windows.shape[3:])
        by_column, upper_won = _larger(candidates)
        pooled, left_won = _larger(by_column)
        ctx.shape = maps.shape
        ctx.save_for_backward(patches, kernels, upper_won, left_won)
        return pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        patches, kernels, upper_won, left_won = ctx.saved_tensors
        routed = _to_winner(_to_winner(gradient, left_won), upper_won).view(-1, patches.shape[1])
        first, *others = _corners((routed @ patches.T).view(kernels.shape))
        of_weight = sum(others, first)
        if not ctx.needs_input_grad[0]:
            return None, of_weight
        of_maps = gradient.new_zeros(ctx.shape)
        windows = _windows(of_maps, kernels.shape[3])
        of_windows = (kernels.view(len(routed), -1).T @ routed).view(windows.shape)
        # Windows overlap, but their 2×2 tiles at any one offset do not.
        for down, right in product(range(0, len(windows), 2), repeat=2):
            tile = (slice(down, down + 2), slice(right, right + 2))
            windows[tile].add_(of_windows[tile])
        return of_maps, of_weight


def _windows(maps: Tensor, side: int) -> Tensor:
    """A view [side, side, channels, rows, columns, n] of the pixels behind each pooled output."""
    return maps.unfold(1, side, 2).unfold(2, side, 2).permute(4, 5, 0, 1, 2, 3)


def _corners(kernels: Tensor) -> list[Tensor]:
    """Views of the weight's place in each of the four larger kernels."""
    size = kernels.shape[3] - 1
    return [kernels[y, x, :, y : y + size, x : x + size] for y, x in _CORNERS]


def _larger(pair: Tensor) -> tuple[Tensor, Tensor]:
    """The larger of two, and 1 where that is the first, which it overwrites."""
    first, second = pair
    larger = torch.maximum(first, second)
    return larger, first.eq_(larger)


def _to_winner(gradient: Tensor, first_won: Tensor) -> Tensor:
    pair = gradient.new_empty(2, *gradient.shape)
    torch.sub(gradient, torch.mul(gradient, first_won, out=pair[0]), out=pair[1])
    return pair
