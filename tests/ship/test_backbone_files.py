"""Where a pretrained backbone's weights come from."""

import re
from pathlib import Path

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import load_file

from da_backbones import Classifier, default_preprocessing, last_blocks


@pytest.fixture
def offline(da, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    data = (photos / "source", photos / "target")
    return lambda *options: da("adapt", *data, "--out", tmp_path / "run", *options)


@pytest.mark.usefixtures("default_entry")
def test_offline_the_size_and_licence_come_first_and_then_what_to_fetch(offline, tmp_path):
    status, _, errors = offline()
    first, last = errors.splitlines()
    assert status == 1
    assert re.fullmatch(r"download: \S+SigLIP2, about 1,5\d\d MB, once; licence: apache-2.0", first)
    assert re.search(r"`hf download \S+SigLIP2 .*--backbone \./backbone", last)
    assert not (tmp_path / "run").exists()


def test_any_timm_models_size_is_stated(offline):
    errors = offline("--backbone=resnet18.a1_in1k")[2]
    assert "download: timm/resnet18.a1_in1k, about 45 MB" in errors


def test_a_local_folder_needs_no_network_and_is_not_named_in_the_model(
    offline, tiny_resnet, tmp_path
):
    status, _, errors = offline("--backbone", tiny_resnet)
    assert (status, "download:" in errors) == (0, False), errors
    loaded = Classifier.from_pretrained(tmp_path / "run").encoder.features.backbone.state_dict()
    given = load_file(Path(tiny_resnet) / "model.safetensors")
    torch.testing.assert_close(loaded, {name: given[name] for name in loaded}, rtol=0, atol=0)
    for name in ("config.json", "README.md"):
        assert tiny_resnet not in (tmp_path / "run" / "model" / name).read_text("utf-8")


def test_a_folder_without_weights_is_named(offline, tmp_path):
    status, _, errors = offline("--backbone", tmp_path)
    assert (status, f"{tmp_path} holds no backbone" in errors) == (1, True)


@pytest.mark.parametrize(
    ("name", "last", "before"),
    [
        ("test_resnet", "layer4.0.", "layer3.0."),
        ("test_convnext", "stages.3.blocks.1.", "stages.3.blocks.0."),
        ("test_vit3", "blocks.8.", "blocks.7."),  # It pools by attention, as SigLIP does.
        ("mobilenetv3_small_050", "blocks.5.0.", "blocks.4.2."),
        ("densenet121", "features.denseblock4.denselayer16.", "features.denseblock4.denselayer15."),
    ],
)
def test_a_head_or_a_norm_does_not_count_as_the_last_block(name, last, before):
    with torch.device("meta"):
        backbone = timm.create_model(name, num_classes=0)
    chosen = set(last_blocks(backbone, 1))
    trains = {name: parameter in chosen for name, parameter in backbone.named_parameters()}
    assert {on for name, on in trains.items() if name.startswith(last)} == {True}
    assert {on for name, on in trains.items() if name.startswith(before)} == {False}
    assert list(trains.values())[-1]


@pytest.mark.parametrize("name", ["inception_v3.tf_in1k", "resnet50_clip.openai", "mobilevit_s"])
def test_a_backbone_gets_the_statistics_that_it_was_published_with(name):
    published, ours = timm.models.get_pretrained_cfg(name), default_preprocessing(name)
    assert (ours.mean, ours.std) == (tuple(published.mean), tuple(published.std))
    assert ours.mean != timm.data.IMAGENET_DEFAULT_MEAN
