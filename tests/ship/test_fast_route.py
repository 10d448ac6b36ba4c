"""The default backbone's tower, its int8 form, and that every command gets the same features."""

import csv
import io
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from timm.models import VisionTransformer as TimmsTransformer
from torch import nn

from da_adapt import adapt
from da_backbones import (
    BACKBONES,
    DEFAULT_BACKBONE,
    Architecture,
    Encoder,
    Preprocessing,
    Route,
    formats,
    last_blocks,
)
from da_backbones.int8 import Int8Linear, has_int8
from da_backbones.vision_transformer import VisionTransformer
from stand_in_backbone import coarse_pixels

FAST, SIZE, SHAPE = "siglip2-int8", 64, {"depth": 3, "width": 32, "heads": 2}

in_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="it needs AVX2")


def timms_tower():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        options = {"class_token": False, "global_pool": "map", "num_classes": 0}
        tower = TimmsTransformer(SIZE, embed_dim=32, depth=3, num_heads=2, **options)
        for parameter in tower.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
    return tower.eval()


def tower(pixels=None, weights=None):
    ours = VisionTransformer(SIZE, **SHAPE)
    ours.load_state_dict(timms_tower().state_dict())
    return ours


def pictures(count=5):
    return torch.rand(count, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def encoder(default_entry, monkeypatch):
    """The real entries, with a tiny tower."""
    for name in (DEFAULT_BACKBONE, FAST):
        tiny = {"preprocessing": Preprocessing(SIZE), "build": tower}
        tiny |= {"weights": coarse_pixels(FAST).weights, "embed_names": None}
        monkeypatch.setitem(BACKBONES, name, replace(BACKBONES[name], **tiny))
    return Encoder(Architecture(FAST, None), Preprocessing(SIZE)).eval()


def test_it_is_timms_tower():
    ours, theirs = tower(), timms_tower()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    torch.testing.assert_close(ours(pictures()), theirs(pictures()))
    assert [p.shape for p in last_blocks(ours, 1)] == [p.shape for p in last_blocks(theirs, 1)]


@in_int8
@torch.no_grad()
@pytest.mark.parametrize("kind", ["a large channel", "a large row", "all at the limit", "zeros"])
def test_int8_is_close_to_float32(kind):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(256, 64), torch.randn(2, 8, 256)
    if kind == "a large channel":
        inputs[..., 3], layer.weight[:, :16] = 60, 0
    elif kind == "a large row":
        inputs[0, 0] *= 1000
    elif kind == "all at the limit":  # Once they are rotated. Sums of 16 bits could overflow.
        inputs = torch.eye(16)[0].repeat(2, 8, 16)
        layer.weight.copy_(inputs[0, 0])
    else:
        inputs.zero_()
    errors = (Int8Linear(layer)(inputs) - layer(inputs)).norm(dim=2) / layer(inputs).norm(dim=2)
    assert errors.max() < 0.06


@in_int8
def test_an_images_features_depend_on_neither_its_batch_nor_the_cores(encoder):
    images, before = pictures(), torch.get_num_threads()
    alone = torch.cat([Route(encoder, "auto")(image) for image in images.split(1)])
    torch.set_num_threads(3)
    try:
        assert torch.equal(Route(encoder, "auto")(images), alone)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    exact = Route(encoder, "fp32")(images)
    assert not torch.equal(alone, exact)
    assert torch.cosine_similarity(alone, exact).min() > 0.98


@in_int8
def test_int8_follows_a_change_of_weights(encoder):
    before = Route(encoder, "auto")(pictures())
    with torch.no_grad():
        encoder.features.backbone.blocks[0].mlp.fc1.weight.neg_()
    assert not torch.allclose(Route(encoder, "auto")(pictures()), before, atol=0.01)


@in_int8
@pytest.mark.usefixtures("encoder")
def test_a_prediction_has_the_features_of_training_whatever_is_cached(
    photos, da, tmp_path, monkeypatch
):
    def confidences(*options):
        status, table, errors = da("predict", tmp_path / "run", photos / "target", *options)
        assert status == 0, errors
        return [float(row["confidence"]) for row in csv.DictReader(io.StringIO(table))]

    monkeypatch.setenv("DA_CACHE", str(tmp_path / "cache"))
    data = photos / "source", photos / "target"
    plan = da("adapt", *data, "--out", tmp_path / "run", "--set", "report=false")[2]
    assert (f"network:  {FAST} " in plan, "cpu in int8" in plan) == (True, True)
    cached = confidences(), confidences("--precision=fp32")
    monkeypatch.setenv("DA_CACHE", str(tmp_path / "empty"))
    assert confidences() == pytest.approx(cached[0], abs=2e-5)
    assert confidences("--precision=fp32") == pytest.approx(cached[1], abs=2e-5)
    assert cached[0] != pytest.approx(cached[1], abs=2e-4)


@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize(
    "asked",
    [
        {"precision": "fp32"},
        {"backbone": DEFAULT_BACKBONE},
        {"settings": {"depth": "last", "steps": 2, "report": False}},
    ],
    ids=str,
)
def test_there_is_no_int8_if_the_user_asks_or_trains_the_backbone(asked, photos, tmp_path):
    options = {"settings": {"report": False}, "quiet": True} | asked
    model = adapt(photos / "source", photos / "target", tmp_path / "run", **options).model
    assert model.encoder.architecture.backbone == DEFAULT_BACKBONE
    assert Route(model.encoder, "auto").arithmetic != "int8"


@pytest.mark.usefixtures("encoder")
def test_a_large_file_is_decoded_once_for_its_check_and_its_features(tmp_path, monkeypatch):
    random, opened = np.random.default_rng(0), []
    for number in range(60):
        (folder := tmp_path / "source" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(96, 96, 3), dtype="u1")).save(
            folder / f"{number}.png"
        )
    (folder / "cut.png").write_bytes((folder / "1.png").read_bytes()[:20_000])
    open_image = formats._open
    monkeypatch.setattr(formats, "_open", lambda file: opened.append(1) or open_image(file))

    def decoded(name):
        monkeypatch.setenv("DA_CACHE", str(tmp_path / f"cache of {name}"))
        opened.clear()
        options = {"method": "probe", "settings": {"report": False}, "quiet": True}
        run = adapt(tmp_path / "source", out=tmp_path / name, **options)
        return len(opened), run.model.head.state_dict()

    fewer, head = decoded("kept")
    monkeypatch.setattr("da_adapt.fit.features._DECODED_BYTES", 0)
    more, same_head = decoded("not kept")
    assert more - fewer == 60
    torch.testing.assert_close(head, same_head)


def test_building_the_default_backbone_imports_nothing_slow():
    code = (
        "import sys, da_adapt.ship.predictions; from da_backbones import *\n"
        f"Encoder(Architecture({FAST!r}, None), Preprocessing(224))\n"
        "print(*{'timm', 'torchvision', 'torch._dynamo', 'sympy', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ).strip() == b""
