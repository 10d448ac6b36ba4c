"""Models and runs of format version 1 must keep their answers. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from da_adapt import Run
from da_backbones import Classifier
from ship.untrained import own_module

KEPT = Path(__file__).parent / "format_version_1"


def check(model, name):
    expected = json.loads((KEPT / name / "probabilities.json").read_text())
    found = model.probabilities(KEPT / "picture.png", "fp32")[0].tolist()
    assert dict(zip(model.classes, found, strict=True)) == pytest.approx(expected, abs=1e-5)


def weights_for(shapes):
    """Stands in for weights too large to keep. NumPy never changes `RandomState`'s stream."""
    random = np.random.RandomState(0)
    weights = {}
    for name, shape in sorted(shapes.items()):
        values = random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape)
        if len(shape) < 2:
            values = values / 20 + name.endswith(("weight", "running_var"))
        weights[name] = np.asarray(values, np.float32)
    return weights


def test_a_kept_model_opens():
    check(Classifier.from_pretrained(KEPT / "custom", encoder=own_module()), "custom")


@pytest.mark.parametrize("network", ["lenet", "conv6"])
def test_built_in_networks_keep_their_tensors_and_arithmetic(network, tmp_path):
    shutil.copy(KEPT / network / "config.json", tmp_path)
    shapes = json.loads((KEPT / network / "shapes.json").read_text())
    save_file(weights_for(shapes), tmp_path / "model.safetensors")
    check(Classifier.from_pretrained(tmp_path), network)


def test_a_kept_runs_models_open():
    run = Run(KEPT / "run", {}, own_module())
    expected = json.loads((KEPT / "run-probabilities.json").read_text())
    for name, model in {"model": run.model, "baseline": run.baseline}.items():
        found = model.probabilities(KEPT / "picture.png", "fp32")[0].tolist()
        assert found == pytest.approx(list(expected[name].values()), abs=1e-5)


def test_a_kept_run_can_be_audited(da, tmp_path):
    run, labels = shutil.copytree(KEPT / "run", tmp_path / "run"), tmp_path / "labels.csv"
    status, asked, _ = da("audit", run)
    assert status == 0
    assert "label 11 images" in asked
    rows = (f"audit-3783ae-{number:03}.png,ring\n" for number in range(1, 12))
    labels.write_text("path,label\n" + "".join(rows))
    status, answer, _ = da("audit", run, "--labels", labels)
    assert status == 0
    assert "on the 45 target images: +17.8 points" in answer
