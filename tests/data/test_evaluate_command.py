import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from torch import nn

from da_adapt import adapt
from da_adapt.ship import predictions
from da_backbones import Classifier
from data.user_files import make, picture
from ship.untrained import untrained


@pytest.fixture
def always_ring():
    model = untrained(linear=True)
    nn.init.zeros_(model.head.weight)
    model.head.bias.data = torch.tensor([0.0, 0.0, 1.0])
    model.save_pretrained("model")
    return "model"


def test_the_figures_match_classes_by_name_and_leave_out_damaged_files(da, always_ring):
    make("t/BAR/a.png", "t/ring/b.png", "t/ring/c.png", "t/ring/d.png")
    Path("t/BAR/cut.png").write_bytes(picture(0)[:45])
    status, out, errors = da("evaluate", always_ring, "t", "--json")
    metrics = json.loads(out)
    assert status == 0
    assert [entry["name"] for entry in metrics.pop("skipped")] == ["t/BAR/cut.png"]
    per_class = {"bar": 0, "ring": 1}
    assert metrics == {"accuracy": 0.75, "mean_class_accuracy": 0.5, "per_class": per_class, "n": 4}
    assert "skipped t/BAR/cut.png: " in errors
    assert "accuracy: 75.00% of 4 images" in da("evaluate", always_ring, "t")[1]


def test_a_class_that_the_model_lacks_is_named(da, always_ring):
    make("t/bar/a.png", "t/star/b.png")
    status, out, errors = da("evaluate", always_ring, "t")
    assert (status, out) == (1, "")
    assert "'star'" in errors


def test_it_agrees_with_a_run_on_a_tiny_target_and_a_damaged_source(da, shapes):
    shutil.copytree(shapes / "source", "source")
    Path("source/bar/cut.png").write_bytes(picture(0)[:45])
    make("target/only.png")
    quick = {"method": "tpn", "backbone": "lenet", "steps": 8, "settings": {"report": False}}
    run = adapt("source", "target", "run", test=shapes / "test", **quick)
    status, out, errors = da("evaluate", "run", shapes / "test", "--json")
    assert status == 0
    assert json.loads(out)["per_class"] == run.metrics["per_class"]
    assert "source/bar/cut.png" in errors


def test_the_views_move_a_picture_a_little_and_never_mirror_it():
    pixels = torch.zeros(1, 1, 40, 40, dtype=torch.uint8)
    pixels[..., 9:12, 9:12] = 255
    centres = set()
    for view in predictions.tta_views():
        (moved,) = view(pixels)[0]
        centre = [float(moved.sum(axis) @ torch.arange(40.0) / moved.sum()) for axis in (0, 1)]
        assert centre == pytest.approx([10, 10], abs=3.5)
        centres.add(tuple(centre))
    assert len(centres) == 8


def test_tta_is_the_mean_over_views_whatever_else_is_in_the_batch(model_folder, shapes):
    model, views = Classifier.from_pretrained(model_folder), predictions.tta_views()
    files = sorted((shapes / "test").glob("*/0.png"))
    pixels = torch.tensor(model.preprocessing(files[-1])).permute(2, 0, 1)[None]
    inputs = torch.cat([pixels / 255, *(view(pixels) for view in views)])
    found = dict(model.stream(files, views=predictions.tta_views()))[len(files) - 1]
    torch.testing.assert_close(found, model(inputs).softmax(1).mean(0), atol=1e-6, rtol=0)
    assert (found - model.probabilities(files[-1])).abs().max() > 1e-4


def test_the_tta_option_changes_the_answer_of_a_brittle_model(da):
    # Fine checks pass for a bar only while they lie exactly on the pixel grid.
    Path("t/bar").mkdir(parents=True)
    checks = (torch.arange(28)[:, None] + torch.arange(28)) % 2 * 255
    Image.fromarray(checks.byte().numpy()).save("t/bar/checks.png")
    model = untrained(linear=True)
    pixels = checks.byte().expand(1, 3, 28, 28)
    with torch.no_grad():
        exact = model.encoder(pixels / 255)[0]
        moved = torch.cat([model.encoder(view(pixels)) for view in predictions.tta_views()])
        direction = 1e4 * (exact - moved.mean(0))
        model.head.weight.zero_()[0] = direction
        model.head.bias.zero_()[0] = 5 - direction @ exact
    model.save_pretrained("model")
    for options, accuracy in (([], 1), (["--tta"], 0)):
        assert (
            json.loads(da("evaluate", "model", "t", "--json", *options)[1])["accuracy"] == accuracy
        )
