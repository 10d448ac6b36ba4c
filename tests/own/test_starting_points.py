"""`--from` and `--source`."""

import json
import shutil

import numpy as np
import pytest
import torch
from torch import nn

from da_adapt import adapt
from da_adapt.run.saved import SavedRun
from da_backbones import Classifier, Preprocessing
from drawing import CLASSES, draw_folder
from evidence.labeller import answer, metrics, typed
from own.references import contents


def accuracy(da, model, data):
    return json.loads(da("evaluate", model, data, "--json")[1])["accuracy"]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Large enough for its classes to show as clusters."""
    return draw_folder(tmp_path_factory.mktemp("large") / "target", 60, seed=1, shifted=True)


def test_a_model_is_adapted_without_its_images(da, own_model, shapes, target, tmp_path):
    run, before = tmp_path / "run", contents(own_model)
    status, printed, errors = da(
        "adapt", target, "--from", own_model, "--test", shapes / "test", "--out", run
    )
    assert (status, "warning" in errors) == (0, False), errors
    found = metrics(run)
    assert found["baseline_accuracy"] == accuracy(da, own_model, shapes / "test")
    assert found["baseline_accuracy"] == accuracy(da, run / "baseline", shapes / "test")
    assert found["accuracy"] == accuracy(da, run, shapes / "test") > 0.85
    assert found["accuracy"] > found["baseline_accuracy"] + 0.1
    assert "the given model" in printed
    assert "Your model of 3 classes" in (run / "report.html").read_text()
    assert contents(own_model) == before


def test_such_a_run_is_taught_audited_and_resumed(
    da, timm_model, transformers_model, shapes, target, tmp_path
):
    run = tmp_path / "run"
    start = "adapt", target, "--out", run, "--from"
    da(*start, timm_model)
    assert da(*start, timm_model, "--resume")[0] == 0
    assert "cannot resume" in da(*start, transformers_model, "--resume")[2]
    answer(da, "label", run, "--images", 6)
    assert accuracy(da, run, shapes / "test") > 0.85
    printed = answer(da, "audit", run, "--images", 20)
    assert metrics(run)["audit"]["comparison"]["wins"] > 0
    assert da(*typed(printed.splitlines()[-1]))[0] == 0


@pytest.mark.parametrize("method", ["align", "teacher"])
def test_with_a_source_the_model_is_the_baseline(da, timm_model, shapes, tmp_path, method):
    options = {"backbone": "lenet", "steps": 8} if method == "teacher" else {}
    data = shapes / "source", shapes / "target", tmp_path / "run"
    run = adapt(*data, test=shapes / "test", method=method, from_model=timm_model, **options)
    assert run.metrics["baseline_accuracy"] == accuracy(da, timm_model, shapes / "test")
    assert run.baseline.classes == run.model.classes[::-1]
    assert (run.path / "report.html").exists()
    answer(da, "label", run.path, "--images", 3)


def test_a_module_is_a_starting_point(timm_model, shapes, target, tmp_path):
    own = Classifier.from_pretrained(timm_model)
    module = nn.Sequential(own.encoder.features.backbone.model)
    pixels = Preprocessing(32, mean=own.preprocessing.mean, std=own.preprocessing.std)
    given = Classifier.from_module(module, own.classes, pixels)
    run = adapt(target, out=tmp_path / "run", from_model=given, quiet=True)
    files = sorted(shapes.glob("test/*/*"))
    torch.testing.assert_close(run.baseline.probabilities(files), given.probabilities(files))
    assert (
        np.mean(
            [p.label == f.parent.name for p, f in zip(run.model.predict(files), files, strict=True)]
        )
        > 0.85
    )


def test_what_cannot_work_is_refused(da, timm_model, shapes, tmp_path):
    source = shutil.copytree(shapes / "source", tmp_path / "source")
    (source / "ring").rename(source / "circle")
    target, out = shapes / "target", tmp_path / "run"
    for words, message in [
        ((source, target), "only the model has 'ring'; only the source has 'circle'"),
        ((target, "--test", source), "the model lacks: 'circle'"),
        ((target, "--method", "dann"), "dann needs source images"),
        ((target, "--steps", 5), "only training takes steps"),
        ((target, "--shares", "source"), "needs source images"),
        ((target, "--out", timm_model / "run"), "never written to"),
        ((shapes / "source", target, "--source", source), "first source lacks: 'circle'"),
    ]:
        status, _, errors = da("adapt", "--from", timm_model, "--out", out, *words)
        assert (status, message in errors, out.exists()) == (1, True, False), errors


def test_labels_carry_over_from_run_to_run(da, photos, tmp_path):
    first = adapt(photos / "source", photos / "target", tmp_path / "first", quiet=True).path
    answer(da, "label", first, "--images", 4)
    answer(da, "audit", first, "--images", 5)
    given = json.loads((first / "labels.json").read_text())
    second = adapt(photos / "test", out=tmp_path / "second", from_model=first / "model", quiet=True)
    assert SavedRun.load(second.path).shot_answers == given["teaching"] | given["judging"]
    assert "audit" not in second.baseline.info
    third = adapt(
        photos / "test",
        out=tmp_path / "third",
        labeled_target=photos / "shots",
        from_model=second.path,
    )
    assert third.metrics["data"]["shots"]["images"] == 9 + 6


def test_a_source_with_shuffled_labels_is_not_heard(da, photos, tmp_path):
    drawn = draw_folder(tmp_path / "drawn", 60, seed=9, shifted=True, size=96)
    for number, file in enumerate(np.random.default_rng(0).permutation([*drawn.glob("*/*")])):
        (folder := tmp_path / "shuffled" / CLASSES[number % 3]).mkdir(parents=True, exist_ok=True)
        file.rename(folder / f"{number}.png")
    data = tmp_path / "shuffled", photos / "target", "--source", photos / "source"
    status, printed, _ = da("adapt", *data, "--test", photos / "test", "--out", tmp_path / "run")
    found = metrics(tmp_path / "run")
    (_, useless), (name, useful) = found["candidates"][-1]["weights"]
    assert (status, name) == (0, str(photos / "source"))
    assert useless < 0.15 < useful == 1
    assert found["accuracy"] > 0.9
    assert "How much of each source" in printed
    answer(da, "label", tmp_path / "run", "--images", 3)
    assert metrics(tmp_path / "run")["accuracy"] > 0.9
    assert "--source" in answer(da, "audit", tmp_path / "run", "--images", 3)


def test_check_reads_what_adapt_would(da, timm_model, shapes, tmp_path):
    target = shutil.copytree(shapes / "test", tmp_path / "target")
    (target / "ring").rename(target / "circle")
    status, printed, _ = da("check", target, "--from", timm_model)
    assert status == 0
    assert "only in the model: 'ring'\nonly in the target: 'circle'" in printed
    status, _, errors = da("check", target, shapes / "target", "--from", timm_model)
    assert (status, "only the source has 'circle'" in errors) == (1, True)
    printed = da("check", shapes / "source", shapes / "target", "--source", shapes / "test")[1]
    both = len([*shapes.glob("source/*/*"), *shapes.glob("test/*/*")])
    assert f"source: {both:,} images" in printed
