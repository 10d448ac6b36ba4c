"""SigLIP's image tower, with timm's names for its tensors and the same results.

Importing timm takes longer than the rest of predicting an image.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

PATCH = 16


class VisionTransformer(nn.Module):
    """Its weights are still to be loaded."""

    def __init__(self, size: int, width: int = 768, depth: int = 12, heads: int = 12):
        super().__init__()
        patches = (size // PATCH) ** 2
        self.block_widths = (width,)
        self.pos_embed = nn.Parameter(torch.empty(1, patches, width))
        self.patch_embed = nn.ModuleDict({"proj": _Conv2d(3, width, PATCH, PATCH)})
        self.blocks = nn.Sequential(*(_Block(width, heads) for _ in range(depth)))
        self.norm = _norm(width)
        self.attn_pool = _Pool(width, heads)

    def group_matcher(self, coarse: bool) -> dict[str, Any]:
        """Its blocks, as timm's models name theirs."""
        return {"stem": "^pos_embed|patch_embed", "blocks": r"^blocks\.(\d+)"}

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.patch_embed["proj"](images).flatten(2).mT + self.pos_embed
        features: Tensor = self.attn_pool(self.norm(self.blocks(tokens)))
        return features


class _Undrawn:
    """Random weights would take longer to draw than the real ones take to read."""

    def reset_parameters(self) -> None:
        pass


class _Linear(_Undrawn, nn.Linear):
    pass


class _Conv2d(_Undrawn, nn.Conv2d):
    pass


class _Block(nn.Module):
    def __init__(self, width: int, heads: int):
        super().__init__()
        self.heads = heads
        self.norm1 = _norm(width)
        self.attn = nn.ModuleDict({"qkv": _Linear(width, 3 * width), "proj": _Linear(width, width)})
        self.norm2 = _norm(width)
        self.mlp = _Mlp(width)

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.attn["proj"](attended.transpose(1, 2).flatten(2))
        mapped: Tensor = tokens + self.mlp(self.norm2(tokens))
        return mapped


class _Pool(nn.Module):
    """One learnt query attends to all the tokens."""

    def __init__(self, width: int, heads: int):
        super().__init__()
        self.heads = heads
        self.latent = nn.Parameter(torch.empty(1, 1, width))
        self.q = _Linear(width, width)
        self.kv = _Linear(width, 2 * width)
        self.proj = _Linear(width, width)
        self.norm = _norm(width)
        self.mlp = _Mlp(width)

    def forward(self, tokens: Tensor) -> Tensor:
        # No token needs a key or a value: the query goes back through the keys' weights, and each
        # head's mean token through the values'. The keys' bias would move all scores alike.
        query = self.q(self.latent).view(self.heads, 1, -1)
        weights = self.kv.weight.unflatten(0, (2, self.heads, -1))
        to_keys, to_values = weights[0], weights[1]  # Unpacking would make the ONNX exporter warn.
        probes = (query @ to_keys)[:, 0] / query.shape[2] ** 0.5
        means = (tokens @ probes.T).mT.softmax(2) @ tokens
        values = (means.transpose(0, 1) @ to_values.mT).transpose(0, 1).flatten(1)
        pooled = self.proj(values + self.kv.bias.view(2, -1)[1])
        features: Tensor = pooled + self.mlp(self.norm(pooled))
        return features


class _Mlp(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.fc1, self.fc2 = _Linear(width, 4 * width), _Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        mapped: Tensor = self.fc2(gelu(self.fc1(tokens)))
        return mapped


def _norm(width: int) -> nn.Module:
    return nn.LayerNorm(width, eps=1e-6)
