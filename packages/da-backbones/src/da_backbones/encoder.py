"""From pixels to an embedding: a backbone, then an embedding layer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from da_backbones.errors import ModelError
from da_backbones.preprocessing import Preprocessing
from da_backbones.registry import CUSTOM, Backbone, registered


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build an encoder again.

    `backbone` is a name in the registry, or "custom" for a module of the user's. With `adapter`,
    the embedding layer is a residual block as wide as the features, and `embedding_size` is its
    hidden width. Without an `embedding_size`, the features are the embedding. A `radius` scales
    every embedding to that length.
    """

    backbone: str
    embedding_size: int | None
    adapter: bool = False
    radius: float | None = None
    instance_norm: bool = False
    feature_dropout: float = 0.0


class Features(nn.Module):
    """Standardises images in [0, 1] and runs the backbone."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, preprocessing: Preprocessing, instance_norm: bool):
        super().__init__()
        self.backbone = backbone
        self.instance_norm = instance_norm
        self.channels_last = True
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(1, -1, 1, 1), False)
        self.register_buffer("std", torch.tensor(preprocessing.std).view(1, -1, 1, 1), False)

    def forward(self, images: Tensor) -> Tensor:
        if self.instance_norm:
            # One scale for all channels: a nearly flat one would otherwise become loud noise.
            images = images - images.mean((2, 3), keepdim=True)
            images = images * (images.square().mean((1, 2, 3), keepdim=True) + 1e-4).rsqrt()
        else:
            images = (images - self.mean) / self.std
        # `contiguous` would leave a grey batch as it is, and its maps would then pool slowly.
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        outputs = self.backbone(images.to(memory_format=layout))
        # While they train, Inception and GoogLeNet add auxiliary outputs after the main one.
        features: Tensor = outputs[0] if isinstance(outputs, tuple | list) else outputs
        return features.flatten(1)


class Embedding(nn.Module):
    """Maps features to the embedding. Over a frozen backbone it is all that trains."""

    centre: Tensor
    scale: Tensor

    def __init__(self, features: int, architecture: Architecture):
        super().__init__()
        self.adapter, self.radius = architecture.adapter, architecture.radius
        width = architecture.embedding_size
        self.features = features
        self.size = features if self.adapter or width is None else width
        self.dropout = nn.Dropout(architecture.feature_dropout)
        self.layers = nn.Sequential(*[] if width is None else [nn.Linear(features, width)])
        if self.adapter:
            if width is None:
                raise ModelError("an adapter needs an embedding_size")
            back = nn.Linear(width, features)
            # Training starts from the backbone's own features.
            nn.init.zeros_(back.weight)
            nn.init.zeros_(back.bias)
            self.layers.extend([nn.ReLU(), back])
            self.register_buffer("centre", torch.zeros(features))
            self.register_buffer("scale", torch.ones(()))

    def standardise_to(self, features: Tensor) -> None:
        """Make the adapter see `features` with zero mean and unit variance overall."""
        self.centre.copy_(features.float().mean(0))
        self.scale.copy_((features - self.centre).square().mean().add(1e-12).rsqrt())

    def forward(self, features: Tensor) -> Tensor:
        if self.adapter:
            features = self.dropout((features - self.centre) * self.scale)
            embeddings: Tensor = features + self.layers(features)
        else:
            embeddings = self.layers(self.dropout(features))
        embeddings = embeddings.to(torch.promote_types(embeddings.dtype, torch.float32))
        return functional.normalize(embeddings) * self.radius if self.radius else embeddings


class Encoder(nn.Module):
    """Maps float images in [0, 1], of shape [n, channels, size, size], to embeddings.

    `pretrained` loads published weights: the registry's, or those of a `backbone_named` folder.
    """

    def __init__(
        self,
        architecture: Architecture,
        preprocessing: Preprocessing,
        module: nn.Module | None = None,
        pretrained: bool | Backbone = False,
    ):
        super().__init__()
        self.architecture, self.preprocessing = architecture, preprocessing
        backbone = _backbone(architecture.backbone, preprocessing, module, pretrained)
        self.features = Features(backbone, preprocessing, architecture.instance_norm)
        # A user's module may flatten with `view`, which channels-last maps refuse.
        self.features.channels_last = module is None
        self.embedding = Embedding(self._feature_size(), architecture)

    @property
    def blocks(self) -> tuple[int, ...]:
        """The widths of the features' parts, each of which is a view of the image in itself."""
        return tuple(getattr(self.features.backbone, "block_widths", [self.embedding.features]))

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        # The last layer is cheap, and distances between embeddings need its full precision.
        with torch.autocast(images.device.type, enabled=False):
            embeddings: Tensor = self.embedding(features.to(self.features.mean.dtype))
        return embeddings

    @torch.no_grad()
    def _feature_size(self) -> int:
        if widths := getattr(self.features.backbone, "block_widths", None):
            return int(sum(widths))
        size, channels = self.preprocessing.size, self.preprocessing.channels
        try:
            return int(self.features.cpu().eval()(torch.zeros(1, channels, size, size)).shape[1])
        except (RuntimeError, AssertionError, AttributeError) as error:
            raise ModelError(
                f"the backbone gives no features for {channels}×{size}×{size} images: {error}"
            ) from error
        finally:
            self.features.train()


def _backbone(
    name: str, preprocessing: Preprocessing, module: nn.Module | None, pretrained: bool | Backbone
) -> nn.Module:
    if name == CUSTOM:
        if module is None:
            raise ModelError(
                "this model was trained on a module of its owner's; load it in Python with "
                "Classifier.from_pretrained(path, encoder=module)"
            )
        return module
    if module is not None:
        raise ModelError(f"this model builds its own backbone, {name}; leave out `encoder`")
    backbone = pretrained if isinstance(pretrained, Backbone) else registered(name)
    return backbone.build(preprocessing, backbone.weights if pretrained else None)
