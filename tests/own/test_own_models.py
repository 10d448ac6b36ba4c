import json
import shutil
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn

from da_adapt import adapt
from da_backbones import Classifier, ModelError, Preprocessing
from own.references import contents, own_answers


def changed(folder, out, **changes):
    shutil.copytree(folder, out)
    config = json.loads((out / "config.json").read_text()) | changes
    (out / "config.json").write_text(json.dumps(config))
    return out


def test_the_answers_are_the_librarys_own(da, library, own_model, oblongs, tmp_path):
    files, before = sorted(oblongs.glob("*/*")), contents(own_model)
    theirs = own_answers(library, own_model, files)
    model = Classifier.from_pretrained(own_model)
    model.save_pretrained(tmp_path)
    wanted = torch.tensor([[row[name] for name in model.classes] for row in theirs])
    for loaded in (model, Classifier.from_pretrained(tmp_path)):
        torch.testing.assert_close(loaded.probabilities(files), wanted, atol=2e-5, rtol=0)
    right = [max(row, key=row.get) == x.parent.name for row, x in zip(theirs, files, strict=True)]
    found = json.loads(da("evaluate", own_model, oblongs, "--json")[1])
    assert found["accuracy"] == sum(right) / len(right) > 0.5
    assert da("predict", own_model, files[0])[1].startswith("path,label,confidence\n")
    assert contents(own_model) == before


def test_classes_that_differ_are_listed(da, timm_model, shapes, tmp_path):
    data = shutil.copytree(shapes / "test", tmp_path / "data")
    (data / "ring").rename(data / "circle")
    status, _, errors = da("evaluate", timm_model, data)
    assert status == 1
    assert "the model lacks: 'circle'" in errors
    assert f"{data} lacks 'ring'" in errors


def test_a_pickle_is_refused_with_lines_that_convert_it(da, own_model, shapes, tmp_path):
    folder = shutil.copytree(own_model, tmp_path / "it's mine")
    torch.save(load_file(own_model / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    status, _, errors = da("evaluate", folder, shapes / "test")
    assert (status, "is a pickle" in errors) == (1, True)
    exec(errors.partition("in Python:\n")[2], {})
    assert (
        da("evaluate", folder, shapes / "test")[:2]
        == da("evaluate", own_model, shapes / "test")[:2]
    )


def test_a_timm_config_cannot_name_a_file_to_load(timm_model, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("unpickled"))
    (pickle := tmp_path / "weights.pth").touch()
    folder = changed(timm_model, tmp_path / "model", model_args={"checkpoint_path": str(pickle)})
    with pytest.raises(ModelError, match="checkpoint_path"):
        Classifier.from_pretrained(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_classes": 0}, "has no classifier"),
        ({"num_classes": 4}, "does not match its config"),
        ({"label_names": ["a", "b"]}, "3 outputs for 2 classes"),
        ({"architecture": "hf-hub:some/body"}, "has no architecture"),
    ],
)
def test_a_faulty_timm_folder_is_named(timm_model, tmp_path, changes, message):
    with pytest.raises(ModelError, match=message):
        Classifier.from_pretrained(changed(timm_model, tmp_path / "model", **changes))


def test_a_transformers_folder_without_a_classifier_is_refused(transformers_model, tmp_path):
    import transformers

    folder = shutil.copytree(transformers_model, tmp_path / "bare")
    transformers.AutoModel.from_pretrained(transformers_model).save_pretrained(folder)
    with pytest.raises(ModelError, match="no trained classifier"):
        Classifier.from_pretrained(folder)
    with pytest.raises(ModelError, match="needs code"):
        Classifier.from_pretrained(changed(folder, tmp_path / "new", model_type="my-own"))


def test_a_module_becomes_a_classifier(timm_model, oblongs):
    files = sorted(oblongs.glob("*/*"))
    module = timm.create_model(f"local-dir:{timm_model}", pretrained=True)
    assert Classifier.from_module(module).predict(files) == (
        Classifier.from_pretrained(timm_model).predict(files)
    )
    assert module.training
    plain = nn.Sequential(nn.Flatten(), nn.Linear(48, 2))
    with pytest.raises(ModelError, match="from_module"):
        Classifier.from_module(plain)
    assert Classifier.from_module(plain, "ab", Preprocessing(4)).predict(files)[0].label in "ab"


def test_the_command_line_takes_the_users_encoder(da, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = (
        "from torch import nn\n"
        "def make():\n"
        "    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2))\n"
    )
    Path("my_own_nets.py").write_text(code)
    exec(code, names := {})
    data = shapes / "source", shapes / "target"
    run = adapt(*data, "run", test=shapes / "test", backbone=names["make"](), steps=4, quiet=True)
    assert "--encoder module:factory" in da("predict", "run", shapes / "test")[2]
    encoder = "--encoder", "my_own_nets:make"
    found = json.loads(da("evaluate", "run", shapes / "test", "--json", *encoder)[1])
    assert found["accuracy"] == run.metrics["accuracy"]
    assert da("export", "run", "--onnx", "own.onnx", *encoder)[0] == 0
    assert "without arguments" in da("predict", "run", "x", "--encoder", "torch.nn:Linear")[2]
