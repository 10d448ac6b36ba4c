import json
import shutil

import pytest
import torch

from da_adapt import adapt, distil
from da_backbones import Classifier, pretrained
from drawing import CLASSES, draw_folder
from evidence.labeller import answer
from own.references import contents, own_answers

TRADED = ("cross", "bar", "ring")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two classes have traded shapes, so a student that does not learn gets them wrong."""
    root = tmp_path_factory.mktemp("traded")
    for seed, name in enumerate(["source", "target", "test"]):
        draw_folder(root / name, 12, seed, shifted=seed > 0, classes=TRADED)
    adapt(root / "source", root / "target", root / "run", test=root / "test", method="align")
    return root


def library_accuracy(library, folder, data):
    files = sorted(data.glob("test/*/*"))
    rows = zip(own_answers(library, folder, files), files, strict=True)
    return sum(max(row, key=row.get) == file.parent.name for row, file in rows) / len(files)


def test_the_users_library_loads_what_it_taught(da, library, own_model, data, tmp_path):
    before, out = contents(own_model), tmp_path / "out"
    status, printed, _ = da(
        "distil", data / "run", "--into", own_model, "--out", out, "--steps", 80
    )
    found = json.loads((out / "distil.json").read_text())
    assert (status, found["checked_on"], found["checked_images"]) == (0, "test", 36)
    assert found["before"]["accuracy"] == library_accuracy(library, own_model, data) < 0.5
    assert found["student"]["accuracy"] == library_accuracy(library, out, data) > 0.85
    assert f"{found['student']['agreement']:.1%}" in printed
    assert contents(own_model) == before
    assert "is in use" in da("distil", data / "run", "--into", own_model, "--out", out)[2]
    assert "never" in da("distil", data / "run", "--into", own_model, "--out", own_model / "x")[2]


def test_a_class_from_the_labels_gets_an_output(da, library, own_model, data, tmp_path):
    run = shutil.copytree(data / "run", tmp_path / "run")
    file = tmp_path / "labels.csv"
    file.write_text("path,label\n" + "".join(f"{x},hoop\n" for x in data.glob("target/ring/*")))
    da("label", run, "--labels", file)
    errors = da("distil", run, "--into", own_model, "--out", tmp_path / "out", "--steps", 60)[2]
    assert "only the run has 'hoop'" in errors
    (row,) = own_answers(library, tmp_path / "out", [data / "test" / "ring" / "0.png"])
    assert (set(row), max(row, key=row.get)) == ({*CLASSES, "hoop"}, "hoop")


def test_a_timm_name_starts_from_its_published_weights(tiny_resnet, data, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained.Weights, "path", lambda _, file: f"{tiny_resnet}/{file}")
    distil(data / "run", "test_resnet", tmp_path / "out", steps=1, quiet=True)
    published = pretrained.Weights(None, ("model.safetensors",)).tensors()["conv1.0.weight"]
    model = Classifier.from_pretrained(tmp_path / "out")
    own = model.encoder.features.backbone.model.conv1[0].weight
    torch.testing.assert_close(own, published, atol=3e-3, rtol=0)
    assert model.encoder.features.backbone.model.fc.weight.abs().max() < 3e-3
    files = [data / "test" / "ring" / "0.png"]
    (theirs,) = own_answers("timm", tmp_path / "out", files)
    assert model.probabilities(files)[0].tolist() == pytest.approx([*theirs.values()], abs=1e-5)


def test_a_small_network_learns_from_the_runs_own_copies(da, data, tmp_path):
    target = shutil.copytree(data / "target", tmp_path / "target")
    run = adapt(data / "source", target, tmp_path / "run", method="align", quiet=True).path
    answer(da, "label", run, "--images", 2)
    shutil.rmtree(target)
    found = distil(run, "lenet", tmp_path / "out", steps=80, quiet=True)
    assert (found["checked_on"], found["checked_images"], found["taught_images"]) == (
        "target",
        3,
        33,
    )
    assert (
        json.loads(da("evaluate", tmp_path / "out", data / "test", "--json")[1])["accuracy"] > 0.85
    )
