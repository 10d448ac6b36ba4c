"""Networks for small images, trained from scratch. Each maps images to a feature vector."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn


def lenet(channels: int, size: int) -> nn.Module:
    """The two-convolution LeNet of the TPN paper, up to its 500-unit layer."""
    side = (size - 12) // 4
    # Pooling first gives the same values as the rectifier first, on a quarter of the pixels.
    return nn.Sequential(
        nn.Conv2d(channels, 20, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(20, 50, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(50 * side * side, 500),
        nn.ReLU(inplace=True),
    )


def lenet_plus_plus(channels: int, size: int) -> nn.Module:
    """d-SNE's LeNet++, up to its embedding layer."""
    layers: list[nn.Module] = []
    for inputs, width in ((channels, 32), (32, 64), (64, 128)):
        for layer_inputs in (inputs, width):
            layers += [nn.Conv2d(layer_inputs, width, 3, padding=2), nn.LeakyReLU(0.2, True)]
        layers.append(nn.MaxPool2d(2))
        if width > 32:
            layers.append(nn.Dropout(0.5))
    return nn.Sequential(*layers, nn.Flatten())


def conv9(channels: int, size: int) -> nn.Module:
    """The nine-convolution network of self-ensembling, which the TPN paper also reports on."""

    def block(inputs: int, width: int, kernel: int = 3, padding: int = 1) -> nn.Module:
        convolution = nn.Conv2d(inputs, width, kernel, padding=padding, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.LeakyReLU(0.1, True))

    layers: list[nn.Module] = []
    for inputs, width in ((channels, 128), (128, 256)):
        layers += [block(inputs, width), block(width, width), block(width, width)]
        layers += [nn.MaxPool2d(2), nn.Dropout(0.5)]
    layers += [block(256, 512, padding=0), block(512, 256, 1, 0), block(256, 128, 1, 0)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def conv6(channels: int, size: int, signed: bool = False) -> nn.Module:
    """Six convolutions sized for a laptop: the first has stride 2, as full-size maps cost most.

    Unless `signed`, the first layer's responses lose their sign, so that an edge looks the same
    dark on light as light on dark.
    """

    def block(inputs: int, width: int, pool: bool = False) -> nn.Module:
        convolution = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
        pooling = [nn.MaxPool2d(2)] if pool else []
        return nn.Sequential(convolution, *pooling, nn.BatchNorm2d(width), nn.ReLU(inplace=True))

    first = nn.Conv2d(channels, 32, 4, stride=2, padding=1, bias=False)
    return nn.Sequential(
        nn.Sequential(first, nn.BatchNorm2d(32), nn.ReLU(inplace=True) if signed else _Abs()),
        block(32, 32, pool=True),
        block(32, 64),
        block(64, 64, pool=True),
        block(64, 128),
        block(128, 128),
        _MeanPool(),
    )


class _Abs(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.abs()


class _MeanPool(nn.Module):
    """Unlike that of `AdaptiveAvgPool2d`, its gradient stays channels-last."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).mean((1, 2))


@dataclass(frozen=True)
class SmallNetwork:
    build: Callable[[int, int], nn.Module]
    image_size: int
    embedding_size: int
    presets: Mapping[str, Any]
    """How it is best trained, by the names of the settings."""


_AS_IN_PAPERS = {"steps": 800, "batch_size": 64, "augment": "light", "lr": 1e-3}
_WITH_MUON = {
    "batch_size": 50,
    "radius": 8.0,
    "optimizer": "muon",
    "lr": 3e-3,
    "weight_decay": 0.05,
    "schedule": "plateau",
}

SMALL_NETWORKS = {
    "conv6": SmallNetwork(conv6, 32, 64, _WITH_MUON | {"augment": "strong", "instance_norm": True}),
    "conv6-signed": SmallNetwork(
        partial(conv6, signed=True), 32, 64, _WITH_MUON | {"augment": "shape"}
    ),
    "conv9": SmallNetwork(conv9, 32, 10, _AS_IN_PAPERS),
    "lenet": SmallNetwork(lenet, 28, 10, _AS_IN_PAPERS),
    "lenet++": SmallNetwork(lenet_plus_plus, 32, 512, _AS_IN_PAPERS),
}
