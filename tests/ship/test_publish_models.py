import importlib
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from da_adapt.fit import candidates
from da_adapt.ship.predictions import evaluate
from da_backbones import Classifier
from study import Row, Study
from tasks import Split

REPOSITORY = Path(__file__).parents[2]
QUICK = {"backbone": "lenet", "steps": 4}
FIRST, SECOND = "acme/toy-a-to-b-tpn", "acme/toy-a-to-s-source-only"


def data(target):
    return lambda find, seed: Split(find("source"), find(target), find("test"))


TOY = Study(
    "toy",
    "Shapes.",
    [
        Row("tpn", "A→Z", "tpn", data("absent"), 1, QUICK, headline=True),
        Row("tpn", "A→B", "tpn", data("target"), 3, QUICK, headline=True),
        Row("dann", "A→B", "dann", data("target"), 1, QUICK),
        Row(
            "source-only",
            "A→S",
            "source-only",
            lambda find, seed: Split(find("source"), None, find("S")),
            settings=QUICK,
            headline=True,
        ),
    ],
    lambda results: {},
)


@pytest.fixture
def app(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "apps" / "publish")
    return importlib.import_module("publish_models")


@pytest.fixture
def run(app, shapes, tmp_path, monkeypatch, capsys):
    """Runs the app on the toy study, in a scratch repository with the real page of models."""
    (tmp_path / "docs").mkdir()
    shutil.copy(REPOSITORY / "docs" / "models.md", tmp_path / "docs")
    shutil.copytree(shapes, tmp_path / "data")
    shutil.copytree(shapes / "test", tmp_path / "data" / "svhn-subset")
    monkeypatch.setattr(app, "REPOSITORY", tmp_path)
    monkeypatch.setattr(app, "studies", lambda: [TOY])
    return lambda *arguments: (
        app.main([*arguments, "--data", str(tmp_path / "data")]),
        capsys.readouterr().err,
    )


def page(tmp_path):
    return (tmp_path / "docs" / "models.md").read_text("utf-8")


def test_headline_models_are_trained_published_and_listed(run, hub, shapes, tmp_path):
    status, errors = run("acme", "--public")
    assert status == 0
    assert "skipped toy-a-to-z-tpn, as its data is absent" in errors
    assert hub.repositories.keys() == {FIRST, SECOND}
    for repo_id, repository in hub.repositories.items():
        assert not repository.private
        assert str(tmp_path).encode() not in b"".join(repository.files.values())
        accuracy = evaluate(Classifier.from_pretrained(repo_id), shapes / "test")["accuracy"]
        card = ModelCard(repository.files["README.md"].decode())
        assert card.data.eval_results[0].metric_value == pytest.approx(accuracy, abs=1e-4)
        (line,) = (line for line in page(tmp_path).splitlines() if f"[{repo_id}]" in line)
        assert f"| lenet | {100 * accuracy:.1f} |" in line
        assert ("not comparable" in card.text) == ("(subset)" in line) == (repo_id == SECOND)


def test_a_second_call_trains_nothing_and_keeps_earlier_rows(run, hub, tmp_path, monkeypatch):
    assert run("acme", "--only", "b-tpn")[0] == 0
    hub.fail("create", 403)
    status, errors = run("acme", "--only", "source-only")
    assert status == 1
    assert f"error: cannot publish {SECOND}" in errors
    assert SECOND not in page(tmp_path)

    hub.fail("create", 403, times=0)
    monkeypatch.setattr(candidates, "train", lambda *_, **__: pytest.fail("trained again"))
    assert run("acme", "--only", "source-only")[0] == 0
    assert all(f"{hub.url}/{name}) (private)" in page(tmp_path) for name in (FIRST, SECOND))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["not a name"], "not a repository id"),
        (["acme", "--only", "typo"], "no model matches"),
        (["acme", "--only", "to-z"], "nothing was published"),
    ],
)
def test_what_cannot_work_fails_before_training(run, tmp_path, arguments, cause):
    status, errors = run(*arguments)
    assert status == 1
    assert cause in errors
    assert not (tmp_path / "runs").exists()


def test_every_real_headline_has_its_own_valid_name(app):
    names = [app.model_name(s, row) for s in app.studies() for row in s.rows if row.headline]
    assert "tpn-digits-m-to-u-tpn" in names
    assert len(set(names)) == len(names)
    for name in names:
        app.check_destination(f"acme/{name}")
