import json

import pytest
import torch
from safetensors.torch import load, save

from da_backbones import Classifier, ModelError
from ship.untrained import own_module, untrained


def edit_config(folder, key, value):
    config = json.loads((folder / "config.json").read_text())
    section, _, name = key.rpartition(".")
    (config[section] if section else config)[name] = value
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    "options",
    [
        {"backbone": "lenet", "linear": True},
        {"backbone": "conv6", "instance_norm": True, "radius": 2.0},
        {"backbone": "test_vit", "size": 32, "adapter": True},
    ],
)
def test_a_model_comes_back_the_same(options, pictures, tmp_path):
    model = untrained(classes=["1", "café", "=x"], info={"seed": 3}, **options)
    model.save_pretrained(tmp_path)
    random_state = torch.get_rng_state()
    loaded = Classifier.from_pretrained(tmp_path)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert loaded.config == model.config
    assert torch.equal(loaded.probabilities(pictures), model.probabilities(pictures))


@pytest.mark.parametrize("kept", [0, 5, 200, -1])
def test_truncated_weights(folder, kept):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ModelError, match="truncated or damaged"):
        Classifier.from_pretrained(folder)


def test_a_pickle_is_not_opened_under_any_name(folder, model):
    torch.save(model.state_dict(), folder / "model.safetensors")
    with pytest.raises(ModelError, match="truncated or damaged"):
        Classifier.from_pretrained(folder)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match=r"has no model\.safetensors"):
        Classifier.from_pretrained(folder)


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("head.combined", None, "head.combined is missing"),
        ("head.bias", torch.zeros(3), "head.bias is not expected"),
        ("head.source", torch.zeros(2, 8), r"head.source has shape \[2, 8\], not \[3, 8\]"),
    ],
)
def test_tensors_must_match_exactly(folder, name, tensor, cause):
    path = folder / "model.safetensors"
    tensors = load(path.read_bytes()) | {name: tensor}
    path.write_bytes(save({key: value for key, value in tensors.items() if value is not None}))
    with pytest.raises(ModelError, match=cause):
        Classifier.from_pretrained(folder)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("format_version", 3, "format version 3, newer"),
        ("format_version", "one", "damaged"),
        ("classes", "abc", "list of names"),
        ("classes", [0, 1, 2], "list of names"),
        ("head.type", "tree", "unknown head"),
        ("head.temperature", 0, "`temperature` must be"),
        ("preprocessing.std", [0], "`std` must be"),
        ("preprocessing.mean", [0, 0], "one a channel"),
        ("preprocessing.crop", "half", "`crop` must be"),
        ("preprocessing.size", 10**6, "image size must be"),
        ("preprocessing.size", 256, "far larger model"),
        ("architecture.embedding_size", 10**5, "far larger model"),
        ("architecture.embedding_size", 10**30, "damaged"),
        ("architecture.backbone", "vit_gigantic_patch14_224", "far larger model"),
        ("architecture.backbone", "hf-hub:acme/other", "unknown backbone"),
        ("architecture.depth", 3, "damaged"),
    ],
)
def test_a_bad_config_is_refused_in_one_line(hub, folder, key, value, cause):
    edit_config(folder, key, value)
    with pytest.raises(ModelError, match=cause) as caught:
        Classifier.from_pretrained(folder)
    assert "\n" not in str(caught.value)
    assert not hub.requests


def test_a_head_far_larger_than_the_weights(folder):
    edit_config(folder, "architecture.embedding_size", 2000)
    edit_config(folder, "classes", [str(number) for number in range(20_000)])
    with pytest.raises(ModelError, match="far larger model"):
        Classifier.from_pretrained(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"layers": 3}', "not a da-backbones config"), ("{", "damaged"), ("[]", "damaged")],
)
def test_a_foreign_config(folder, text, cause):
    (folder / "config.json").write_text(text)
    with pytest.raises(ModelError, match=cause):
        Classifier.from_pretrained(folder)


def test_a_file_or_a_revision_is_refused_for_a_local_model(folder):
    with pytest.raises(ModelError, match="is a file"):
        Classifier.from_pretrained(folder / "model.safetensors")
    with pytest.raises(ModelError, match="no revisions"):
        Classifier.from_pretrained(folder, revision="main")


def test_an_owners_module_must_be_given(tmp_path):
    untrained("custom", module=own_module(), size=16).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="encoder=module"):
        Classifier.from_pretrained(tmp_path)


def test_info_that_is_not_json_leaves_the_saved_model_whole(folder):
    before = (folder / "model.safetensors").read_bytes()
    with pytest.raises(TypeError):
        untrained(seed=1, info={"tags": {"a set"}}).save_pretrained(folder)
    assert (folder / "model.safetensors").read_bytes() == before
