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
        queries, keys, values = _by_head(self.attn["qkv"](self.norm1(tokens)), 3, self.heads)
        tokens = tokens + self.attn["proj"](_attended(queries, keys, values))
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
        (query,) = _by_head(self.q(self.latent.expand(tokens.shape[0], -1, -1)), 1, self.heads)
        keys, values = _by_head(self.kv(tokens), 2, self.heads)
        pooled = self.proj(_attended(query, keys, values))
        features: Tensor = (pooled + self.mlp(self.norm(pooled)))[:, 0]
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


def _by_head(rows: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """From [n, tokens, parts × width] to parts of [n, heads, tokens, width / heads]."""
    return tuple(rows.unflatten(2, (parts, heads, -1)).permute(2, 0, 3, 1, 4).unbind())


def _attended(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
