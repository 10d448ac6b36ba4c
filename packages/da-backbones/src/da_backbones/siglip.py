"""SigLIP 2 (Tschannen et al., 2025), base size: its image tower, and its text tower for names."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, normalize

from da_backbones.errors import ModelError
from da_backbones.preprocessing import Preprocessing
from da_backbones.pretrained import Weights
from da_backbones.vision_transformer import PATCH, VisionTransformer

WEIGHTS = Weights(
    "timm/ViT-B-16-SigLIP2", ("open_clip_model.safetensors", "tokenizer.json"), "apache-2.0", 1535
)

_WIDTH, _HEADS, _LAYERS, _TOKENS = 768, 12, 12, 64
_PADDING = 0
_VOCABULARY, _BLOCKS = "text.token_embedding.weight", "transformer.resblocks."
_TORCH_NAMES = {
    "attn.": "self_attn.",
    "ln_1": "norm1",
    "ln_2": "norm2",
    "mlp.c_fc": "linear1",
    "mlp.c_proj": "linear2",
}


def image_tower(pixels: Preprocessing, weights: Weights | None) -> nn.Module:
    if pixels.size < PATCH:
        raise ModelError(f"SigLIP 2 needs an image size of {PATCH} or more")
    tower = VisionTransformer(pixels.size)
    if weights is None:
        return tower
    tensors = weights.tensors("visual.trunk.")
    if tensors["pos_embed"].shape != tower.pos_embed.shape:
        from timm.layers.pos_embed import resample_abs_pos_embed  # Slow to import.

        grid = [pixels.size // PATCH] * 2
        tensors["pos_embed"] = resample_abs_pos_embed(tensors["pos_embed"], grid, None, 0)
    tower.load_state_dict(tensors, assign=True)
    return tower


@torch.no_grad()
def embed_names(weights: Weights, names: Sequence[str]) -> Tensor:
    """A row of length one for each name, in the space of the image tower's output."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(weights.path("tokenizer.json")))
    # From version 1 it has to be compiled, but transformers holds the library to an earlier one.
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    captions = (f"a photo of a {_words(name)}" for name in names)
    padded = ([*tokenizer.encode(text).ids, *[_PADDING] * _TOKENS] for text in captions)
    tokens = torch.tensor([ids[:_TOKENS] for ids in padded])
    used, positions = tokens.unique(return_inverse=True)
    with weights.opened() as file:  # The vocabulary is half of the file, so only its rows are read.
        vocabulary = file.get_slice(_VOCABULARY)
        vectors = torch.stack([vocabulary[token] for token in used.tolist()])
    tensors = weights.tensors("text.", but=_VOCABULARY)
    layers, places = _text_layers(tensors), tensors["positional_embedding"]
    ends = torch.cat([layers(vectors[some] + places)[:, -1] for some in positions.split(16)])
    ends = layer_norm(ends, [_WIDTH], tensors["ln_final.weight"], tensors["ln_final.bias"], 1e-6)
    return normalize(ends @ tensors["text_projection.weight"].T + tensors["text_projection.bias"])


def _words(name: str) -> str:
    """Lower case and without punctuation, like the captions that the tower was trained on."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _text_layers(tensors: dict[str, Tensor]) -> nn.Module:
    def layer() -> nn.Module:
        return nn.TransformerEncoderLayer(
            _WIDTH,
            _HEADS,
            4 * _WIDTH,
            activation=lambda x: gelu(x, approximate="tanh"),
            layer_norm_eps=1e-6,
            batch_first=True,
            norm_first=True,
            device="meta",
        )

    layers = nn.Sequential(*(layer() for _ in range(_LAYERS)))
    tensors = {k.removeprefix(_BLOCKS): t for k, t in tensors.items() if k.startswith(_BLOCKS)}
    for theirs, ours in _TORCH_NAMES.items():
        tensors = {name.replace(theirs, ours): tensor for name, tensor in tensors.items()}
    layers.load_state_dict(tensors, assign=True)
    return layers.eval()
