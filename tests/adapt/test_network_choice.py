"""Which network and algorithm `auto` takes, and what it says about them."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from da_adapt.fit import choice
from da_backbones import DEFAULT_BACKBONE
from drawing import draw


@pytest.fixture
def chosen(da, tmp_path):
    """The network, the algorithm and all that is printed."""

    def run(data, *options):
        out = tmp_path / f"run-{len(list(tmp_path.iterdir()))}"
        status, *printed = da("adapt", data / "source", data / "target", "--out", out, *options)
        assert status == 0, printed
        row = json.loads((out / "metrics.json").read_text())["candidates"][-1]
        return row["backbone"], row["algorithm"], "".join(printed)

    return run


@pytest.fixture
def textures(tmp_path, monkeypatch):
    """Small images that the stand-in backbone tells apart, and a short trial does not learn."""
    monkeypatch.setattr(choice, "_ROUNDS", (3,))
    random = np.random.default_rng(0)
    patterns = random.uniform(60, 200, (6, 8, 8)).repeat(4, 1).repeat(4, 2)
    for role in ("source", "target"):
        for label, pattern in enumerate(patterns):
            (folder := tmp_path / "textures" / role / str(label)).mkdir(parents=True)
            for number in range(10):
                pixels = random.normal(pattern, 20).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "textures"


@pytest.mark.usefixtures("default_is_out_of_reach")
def test_simple_shapes_get_a_small_network_and_fetch_nothing(chosen, shapes):
    network, algorithm, printed = chosen(shapes, "--steps=4")
    assert (network, algorithm) == ("conv6", "teacher")
    assert "of unseen source images right." in printed
    assert "could not be tried" not in printed


def test_small_images_get_pretrained_features_where_those_do_better(chosen, textures):
    network, algorithm, printed = chosen(textures)
    assert (network, algorithm) == (DEFAULT_BACKBONE, "align")
    assert "and pretrained features 100%" in printed


def test_a_colour_source_is_weighed_and_the_small_network_must_be_clearly_better(
    chosen, shapes, tmp_path, monkeypatch
):
    monkeypatch.setattr(choice, "_ROUNDS", (40,))
    data = shutil.copytree(shapes, tmp_path / "tinted")
    for file in data.glob("source/*/*"):
        ImageOps.colorize(Image.open(file), "navy", "yellow").save(file)
    assert chosen(data)[:2] == (DEFAULT_BACKBONE, "align")
    monkeypatch.setattr(choice, "held_out_accuracy", lambda features, labels: 0.5)
    assert chosen(data, "--steps=4")[:2] == ("conv6", "teacher")


def test_a_small_network_that_still_errs_needs_a_wide_lead(chosen, shapes, monkeypatch):
    def winner(small, pretrained):
        monkeypatch.setattr(choice, "_trial", lambda *_: (choice.Score(small, 100), False))
        monkeypatch.setattr(choice, "_weigh_pretrained", lambda *_: choice.Score(pretrained, 100))
        return chosen(shapes, "--steps=2")[0]

    assert winner(0.9, 0.75) == DEFAULT_BACKBONE
    assert winner(0.99, 0.88) == winner(0.8, 0.45) == "conv6"


def test_a_target_that_the_small_network_lumps_together_is_weighed(chosen, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "lumped", ignore=shutil.ignore_patterns("target"))
    shutil.copytree(shapes / "target" / "ring", data / "target")
    assert "and pretrained features" in chosen(data, "--steps=4")[2]


@pytest.mark.usefixtures("default_is_out_of_reach")
def test_a_choice_that_could_not_be_weighed_is_doubted_first(chosen, textures):
    network, _, printed = chosen(textures, "--steps=4")
    assert network.startswith("conv6")
    assert printed.startswith("A pretrained network may do far better, but could not be tried")


@pytest.mark.parametrize("role", ["source", "target", "shots"])
def test_one_small_image_changes_nothing(role, chosen, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    shutil.rmtree(data / "shots")
    (data / role / "ring").mkdir(parents=True, exist_ok=True)
    draw("ring", np.random.default_rng(0), size=20).save(data / role / "ring" / "small.png")
    shots = ("--labeled-target", data / "shots") if role == "shots" else ()
    network, algorithm, printed = chosen(data, *shots)
    assert (network, algorithm, "trial" in printed) == (DEFAULT_BACKBONE, "align", False)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--steps=3"], "only training takes steps"),
        (["--set=depth=all", "--steps=3", "--batch-size=4"], "only training takes depth"),
        (["--backbone=lenet", "--steps=3"], "lenet has to be trained"),
    ],
)
def test_the_plan_says_why_auto_trains(options, reason, chosen, photos):
    _, algorithm, printed = chosen(photos, *options)
    assert algorithm == "teacher"
    assert reason in printed
