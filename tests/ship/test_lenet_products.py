"""LeNet's matrix-product path on a CPU, against torch's own convolution and pooling."""

import pytest
import torch
from torch import nn
from torch.nn.functional import conv2d, max_pool2d
from torch.testing import assert_close

from da_backbones import SMALL_NETWORKS
from da_backbones.pooled_convolution import pooled_convolution


def values_and_gradients(function, *inputs):
    output = function(*inputs)
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return output, *torch.autograd.grad(output, inputs, direction.to(output))


@pytest.mark.parametrize(
    ("shape", "kernel"), [((3, 1, 28, 28), 5), ((1, 4, 13, 10), 5), ((2, 3, 7, 9), 3)]
)
def test_values_and_gradients_equal_torchs(shape, kernel):
    torch.manual_seed(0)
    images = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(6, shape[1], kernel, kernel, dtype=torch.float64, requires_grad=True)
    assert_close(
        values_and_gradients(pooled_convolution, images, weight),
        values_and_gradients(lambda x, w: max_pool2d(conv2d(x, w), 2), images, weight),
    )


def test_a_flat_background_counts_once_though_all_four_outputs_tie():
    images = torch.ones(2, 1, 8, 8, requires_grad=True)
    weight = torch.ones(3, 1, 5, 5, requires_grad=True)
    assert_close(
        values_and_gradients(pooled_convolution, images, weight),
        values_and_gradients(lambda x, w: max_pool2d(conv2d(x, w), 2), images, weight),
    )


def test_lenet_in_bfloat16_is_the_same_network():
    torch.manual_seed(0)
    network, images = SMALL_NETWORKS["lenet"].build(3, 30), torch.randn(16, 3, 30, 30)
    parameters = list(network.parameters())
    plain = values_and_gradients(lambda *_: nn.Sequential(*network)(images), *parameters)
    with torch.autocast("cpu", torch.bfloat16):
        fast = values_and_gradients(lambda *_: network(images).float(), *parameters)
    for ours, expected in zip(fast, plain, strict=True):
        assert (ours - expected).norm() < 0.2 * expected.norm()
