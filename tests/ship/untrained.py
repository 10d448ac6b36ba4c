"""Seeded, untrained classifiers, whose probabilities differ between pictures."""

import torch

from da_backbones import (
    Architecture,
    Classifier,
    DirectionHead,
    Encoder,
    LinearHead,
    PrototypeHead,
    default_preprocessing,
)
from drawing import CLASSES


@torch.no_grad()
def untrained(backbone="lenet", classes=CLASSES, info=None, seed=0, module=None, **options):
    torch.manual_seed(seed)
    size, linear = options.pop("size", None), options.pop("linear", False)
    preprocessing = default_preprocessing(backbone, size)
    encoder = Encoder(Architecture(backbone, 8, **options), preprocessing, module)
    width = encoder.embedding.size
    # BatchNorm's initial statistics would let every picture fade to the same features.
    images = torch.rand(2, 3, preprocessing.size, preprocessing.size)
    for layer in encoder.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    encoder(images)
    prototypes = torch.randn(3, len(classes), width) / width**0.5
    head = LinearHead(width, len(classes)) if linear else PrototypeHead(*prototypes)
    return Classifier(encoder, head, classes, info)


@torch.no_grad()
def untrained_solved(backbone, classes=CLASSES, info=None, size=32):
    """As a solver leaves it: a head on the bare features."""
    torch.manual_seed(0)
    encoder = Encoder(Architecture(backbone, None), default_preprocessing(backbone, size))
    width = encoder.embedding.size
    head = DirectionHead((width // 4, width - width // 4), 5, len(classes))
    for parameter in head.parameters():
        parameter.normal_()
    head.centre.div_(width)
    return Classifier(encoder, head, classes, info)


def own_module():
    return torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3, stride=2), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(2)
    )
