"""`da predict` and `da evaluate` on images whose features a run has cached."""

import csv
import io
import json
import shutil

import pytest
import torch

from da_backbones import Classifier


@pytest.fixture
def run(solved, extracted, photos):
    return solved(test=photos / "test")


@pytest.fixture
def computed(monkeypatch):
    """The size of each batch that goes through a backbone."""
    sizes, score = [], Classifier._score

    def counting(model, pixels, *others):
        sizes.append(len(pixels))
        return score(model, pixels, *others)

    monkeypatch.setattr(Classifier, "_score", counting)
    return sizes


def answers(table):
    rows = list(csv.DictReader(io.StringIO(table)))
    numbers = [[float(row[key]) for key in ("confidence", "unfamiliar")] for row in rows]
    return [(row["path"], row["label"]) for row in rows], torch.tensor(numbers)


def test_only_new_images_are_computed_and_the_rows_stay(
    run, computed, da, photos, tmp_path, monkeypatch
):
    mixed = shutil.copytree(photos / "test", tmp_path / "mixed")
    files = sorted(mixed.glob("*/*"))
    for file, new in zip(files[1:20:7], sorted((photos / "shots").glob("*/*")), strict=False):
        shutil.copy(new, file)
    files[4].write_bytes(files[4].read_bytes()[:40])
    monkeypatch.setattr("da_adapt.ship.cached._IMAGES_A_LOOKUP", 10)

    status, table, errors = da("predict", run.path, mixed)
    assert sum(computed) == 3
    shutil.rmtree(tmp_path / "cache")
    plain = da("predict", run.path, mixed)
    assert sum(computed) == 3 + len(files) - 1
    assert not (tmp_path / "cache").exists()
    assert (status, errors) == (1, plain[2])
    assert files[4].name in errors
    assert answers(table)[0] == answers(plain[1])[0]
    torch.testing.assert_close(answers(table)[1], answers(plain[1])[1], rtol=0, atol=1e-3)


def test_evaluate_reads_the_cache(run, computed, da, photos):
    found = json.loads(da("evaluate", run.path, photos / "test", "--json")[1])
    assert (found["accuracy"], computed) == (run.metrics["accuracy"], [])


def test_other_weights_or_a_damaged_cache_are_not_read(run, computed, da, photos, tmp_path):
    model = Classifier.from_pretrained(run.path)
    next(model.encoder.features.parameters()).data[0, 0] += 1
    model.save_pretrained(tmp_path / "changed")
    assert da("predict", tmp_path / "changed", photos / "test")[0] == 0
    assert sum(computed) == 27

    for file in (tmp_path / "cache").rglob("*.sqlite"):
        file.write_bytes(b"no database" * 100)
    assert da("predict", run.path, photos / "test")[0] == 0
    assert sum(computed) == 2 * 27
