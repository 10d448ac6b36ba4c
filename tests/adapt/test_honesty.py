"""No label that should be unseen reaches the weights, and figures are those of the saved model."""

import shutil
from functools import partial

import numpy as np
import pytest

from da_adapt.ship.predictions import evaluate
from da_data import Domain, fingerprinted, load_domain
from tasks import Split


def weights(run):
    return (run.path / "model" / "model.safetensors").read_bytes()


@pytest.mark.parametrize("method", ["auto", "tpn", "tpn,dann,mcc"])
def test_target_and_test_labels_leave_the_weights_alone(method, quick, shapes, tmp_path):
    files = sorted((shapes / "target").glob("*/*"))
    random = np.random.default_rng(0)
    for number, index in enumerate(random.permutation(len(files))):
        for folder in (tmp_path / "flat", tmp_path / "scrambled" / random.choice(["bar", "ring"])):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(files[index], folder / f"{number}.png")
    run = partial(quick, method=method, settings={"baseline": True})
    expected = weights(run())
    assert weights(run(target=tmp_path / "flat")) == expected
    watched = {"test": tmp_path / "scrambled", "settings": {"baseline": True, "report": True}}
    assert weights(run(target=tmp_path / "scrambled", **watched)) == expected
    assert weights(run(seed=1)) != expected


@pytest.mark.parametrize("method", ["auto", "tpn", "dsne-teacher"])
def test_the_saved_models_score_what_the_run_reported(method, quick, shapes):
    shots = shapes / "shots" if method == "dsne-teacher" else None
    run = quick(
        method=method, labeled_target=shots, test=shapes / "test", settings={"baseline": True}
    )
    for model, prefix in ((run.model, ""), (run.baseline, "baseline_")):
        assert evaluate(model, shapes / "test")["per_class"] == run.metrics[f"{prefix}per_class"]


def test_a_shot_is_never_tested_on(quick, shapes, tmp_path):
    test = shutil.copytree(shapes / "test", tmp_path / "test")
    shutil.copy(shapes / "shots" / "bar" / "0.png", test / "bar" / "renamed.png")
    run = quick(labeled_target=shapes / "shots", test=test, method="dsne")
    assert run.metrics["n"] == 27
    assert "renamed.png" in run.metrics["data"]["test"]["skipped"][0]["name"]


def test_a_benchmarks_shots_leave_its_test_set(shapes):
    target = fingerprinted(load_domain(shapes / "target"))
    shots = target.select([3, 9])
    test = Split(Domain.of("unused", [b""]), target, target, shots).test_without_shots()
    assert set(test.digests) == set(target.digests) - set(shots.digests)
