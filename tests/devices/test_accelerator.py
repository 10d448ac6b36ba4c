"""What holds on any accelerator. Without one, `test_stand_in.py` runs these on a stand-in."""

import csv
import io
import json

import pytest
import torch
from torch.testing import assert_close

from da_backbones import Classifier, find_device
from da_train import METHODS, Optimization
from train.tiny_task import build, train

DEVICE = find_device()
pytestmark = pytest.mark.skipif(DEVICE.type == "cpu", reason="there is no accelerator")


@pytest.mark.parametrize("name", METHODS)
def test_every_method_trains_there(name):
    method = train(build(name), optimization=Optimization(), steps=2)
    assert {tensor.device.type for tensor in method.state_dict().values()} == {DEVICE.type}
    before = build(name).state_dict()
    assert any(not torch.equal(t.cpu(), before[key]) for key, t in method.state_dict().items())


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("photos", []),
        ("shapes", ["--backbone=conv6", "--steps=3", "--batch-size=6"]),
        ("photos", ["--method=tpn", "--steps=3", "--batch-size=6", "--set=report=false"]),
    ],
    ids=["solved", "trained on pixels", "trained on features"],
)
def test_a_model_made_there_says_the_same_on_the_cpu(data, options, da, tmp_path, request):
    data, run = request.getfixturevalue(data), tmp_path / "run"
    domains = data / "source", data / "target", "--test", data / "test"
    status, _, errors = da("adapt", *domains, "--out", run, "--precision=fp32", *options)
    assert (status, f"1 × {DEVICE.type}" in errors) == (0, True), errors
    assert "warning" not in errors

    status, table, _ = da("predict", run, data / "test", "--precision=fp32")
    rows = list(csv.DictReader(io.StringIO(table)))
    assert (status, len(rows)) == (0, 27)
    here = Classifier.from_pretrained(run).probabilities([row["path"] for row in rows], "fp32")
    there = torch.tensor([float(row["confidence"]) for row in rows])
    assert_close(there, here.amax(1), rtol=0, atol=1e-4)

    assert da("evaluate", run, data / "test", "--tta")[0] == 0
    found = json.loads(da("evaluate", run, data / "test", "--json", "--precision=fp32")[1])
    assert found["accuracy"] == json.loads((run / "metrics.json").read_bytes())["accuracy"]


def test_the_cpu_can_be_asked_for(da, photos, tmp_path, monkeypatch):
    run = tmp_path / "run"
    status, _, errors = da(
        "adapt", photos / "source", photos / "target", "--out", run, "--device=cpu"
    )
    assert (status, "1 × cpu" in errors) == (0, True), errors
    used, assess = [], Classifier.assess

    def watched(model, *arguments):
        used.append(model.device.type)
        return assess(model, *arguments)

    monkeypatch.setattr(Classifier, "assess", watched)
    for options in (["--device=cpu"], []):
        assert da("predict", run, next((photos / "test").glob("*/*")), *options)[0] == 0
    assert used == ["cpu", DEVICE.type]
