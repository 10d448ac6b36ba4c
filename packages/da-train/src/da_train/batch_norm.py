"""Which passes BatchNorm's running statistics learn from."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn


@contextmanager
def statistics_kept(network: nn.Module) -> Iterator[None]:
    """Passes inside normalise as usual, but leave the statistics that will predict as they are."""
    layers = _layers(network)
    momenta = [layer.momentum for layer in layers]
    for layer in layers:
        layer.momentum = 0.0
    try:
        yield
    finally:
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum


def on_batch_statistics(network: nn.Module) -> nn.Module:
    """A copy that normalises each batch by its own statistics, as in training, and keeps none."""
    network = copy.deepcopy(network)
    for layer in _layers(network):
        layer.momentum = 0.0
        layer.register_forward_pre_hook(_train_unless_alone)
    return network


def _train_unless_alone(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    layer.training = len(inputs[0]) > 1  # BatchNorm refuses a single value.


def _layers(network: nn.Module) -> list[nn.modules.batchnorm._BatchNorm]:
    return [m for m in network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
