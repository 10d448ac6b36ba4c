"""Pretrained backbones for tests, which download nothing."""

import json
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from torch import nn

from da_backbones import Backbone, Preprocessing
from da_backbones.pretrained import Weights


def _coarse_pixels(pixels, weights):
    grey = nn.Conv2d(3, 1, 1, bias=False)
    nn.init.constant_(grey.weight, 1 / 3)
    return nn.Sequential(grey, nn.AdaptiveAvgPool2d(8), nn.LayerNorm([8, 8]))


def coarse_pixels(name, **changes):
    """A registry entry whose features are an 8 × 8 copy of the picture."""
    weights = Weights("stand/in", ("weights",), "stand-in-licence", folder=Path())
    return Backbone(name, Preprocessing(32), _coarse_pixels, weights, **changes)


def timm_folder(folder, name, seed=0):
    """A timm model with random weights, laid out as `hf download` leaves one."""
    torch.manual_seed(seed)
    model = timm.create_model(name)
    folder.mkdir(parents=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": name, "pretrained_cfg": {"tag": model.pretrained_cfg["tag"]}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
