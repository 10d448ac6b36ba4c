"""Linear layers in 8-bit integers, on an x86 processor. No sample of images is needed."""

import copy
from concurrent.futures import Executor
from functools import cache
from itertools import chain

import torch
from torch import Tensor, nn

_WEIGHT_LEVELS = 63
"""Without VNNI a processor adds two products in 16 bits, which larger weights would overflow."""
_INPUT_LEVELS, _ZERO = 127, 128
_MIXED = 16
_ONE_BY_ONE = [1, 1], [0, 0], [1, 1], 1  # A convolution's stride, padding, dilation and groups.


@cache
def has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


def in_int8(network: nn.Module, threads: Executor) -> nn.Module:
    """A copy for inference, which shares all but the linear layers of its `blocks`."""
    inner = (layer for name, layer in network.named_modules() if "blocks" in name.split("."))
    layers = [layer for layer in inner if isinstance(layer, nn.Linear)]
    parts: dict[int, object] = {id(t): t for t in chain(network.parameters(), network.buffers())}
    parts |= zip(map(id, layers), threads.map(Int8Linear, layers), strict=True)
    return copy.deepcopy(network, parts).eval()


class Int8Linear(nn.Module):
    """Each row of the input and each output channel has a scale of its own.

    A few channels are far larger than the rest, and would take all of a row's levels. So inputs and
    weights are first turned by one rotation, which spreads them and leaves their product the same.
    It runs as a 1 × 1 convolution, for which alone oneDNN keeps the weights packed on AVX2.
    """

    @torch.no_grad()
    def __init__(self, layer: nn.Linear):
        super().__init__()
        self.bias, self.rotation = layer.bias.detach(), _hadamard(_MIXED)
        weights = self._rotated(layer.weight)
        scales = _largest(weights) / _WEIGHT_LEVELS
        self.scales, levels = scales.flatten(), weights.div_(scales).round_()
        self.offsets = -_ZERO * levels.sum(1) * self.scales
        self.zeros = torch.zeros(len(levels), dtype=torch.long)
        self.rounding = torch.full([layer.in_features], _ZERO + 0.5)
        kernel = levels.short().char()[..., None, None]  # By way of 16 bits is four times as fast.
        self.packed = torch.ops.onednn.qconv_prepack(
            kernel, self.scales, 1.0, 0, *_ONE_BY_ONE, [1, layer.in_features, 1, 128]
        )

    def forward(self, inputs: Tensor) -> Tensor:
        rows = self._rotated(inputs)
        scales = _largest(rows) / _INPUT_LEVELS
        levels = torch.addcmul(self.rounding, rows, scales.reciprocal(), out=rows).short().byte()
        picture = levels[None, None].permute(0, 3, 1, 2)
        weights = self.packed, self.scales, self.zeros, self.offsets
        as_floats = 1.0, 0, torch.float32, "none", list[float](), ""
        sums = torch.ops.onednn.qconv_pointwise(picture, 1.0, 0, *weights, *_ONE_BY_ONE, *as_floats)
        sums = sums[0, :, 0].T
        return torch.addcmul(self.bias, sums, scales, out=sums).view(*inputs.shape[:-1], -1)

    def _rotated(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, _MIXED) @ self.rotation).view(-1, rows.shape[-1])


def _largest(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp_(min=1e-30)


def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, _hadamard(size // 2))
