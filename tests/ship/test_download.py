import socket
import time
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants

import da_backbones.hub
from da_backbones import Classifier, ModelError
from ship.stand_in_hub import DROP
from ship.untrained import untrained

REPO = "acme/shapes"


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def same(loaded, model):
    return torch.equal(loaded.head.combined, model.head.combined)


@pytest.fixture
def repository(hub, folder):
    return hub.add(REPO, files_of(folder))


def test_a_revision_picks_its_commit(repository, model, tmp_path):
    first, newer = repository.head, untrained(seed=1)
    newer.save_pretrained(tmp_path / "newer")
    repository.commit(files_of(tmp_path / "newer"))
    assert same(Classifier.from_pretrained(REPO), newer)
    assert same(Classifier.from_pretrained(REPO, revision=first), model)
    with pytest.raises(ModelError, match="acme/shapes has no revision 'v9'"):
        Classifier.from_pretrained(REPO, revision="v9")


def test_only_the_two_files_are_fetched_and_not_the_base_model(hub, tmp_path):
    untrained("test_resnet.r160_in1k", size=32).save_pretrained(tmp_path)
    hub.add(REPO, files_of(tmp_path) | {"pytorch_model.bin": b"pickled"})
    Classifier.from_pretrained(REPO)
    paths = [path for path, _ in hub.requests]
    assert all(REPO in path for path in paths)
    fetched = {Path(path).name for path in paths if "/resolve/" in path}
    assert fetched == {"config.json", "model.safetensors"}


def test_a_repository_of_pickled_weights_is_no_model(hub, folder):
    hub.add(REPO, {"config.json": files_of(folder)["config.json"], "pytorch_model.bin": b"x"})
    with pytest.raises(ModelError, match=r"it has no model\.safetensors"):
        Classifier.from_pretrained(REPO)


@pytest.mark.parametrize("fault", [DROP, 429, 503])
def test_the_cache_serves_when_the_hub_fails(hub, repository, model, fault):
    Classifier.from_pretrained(REPO)
    hub.fail("info", fault)
    assert same(Classifier.from_pretrained(REPO), model)


def test_offline_mode_uses_the_cache_alone(hub, repository, model, monkeypatch):
    commit = repository.head
    Classifier.from_pretrained(REPO)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert same(Classifier.from_pretrained(REPO), model)
    assert same(Classifier.from_pretrained(REPO, revision=commit), model)
    with pytest.raises(ModelError, match="not a folder or a cached model, and HF_HUB_OFFLINE"):
        Classifier.from_pretrained("acme/other")
    assert not hub.requests


def test_an_interrupted_update_leaves_the_cached_model_usable(hub, repository, model, tmp_path):
    Classifier.from_pretrained(REPO)
    untrained(seed=1).save_pretrained(tmp_path / "newer")
    repository.commit(files_of(tmp_path / "newer"))
    hub.fail("file", DROP)
    assert same(Classifier.from_pretrained(REPO), model)


@pytest.mark.parametrize(
    ("route", "fault", "cause"),
    [
        ("info", 403, "refuses access"),
        ("info", 429, "too many requests"),
        ("file", 429, "too many requests"),
        ("info", 500, "HTTP 500"),
        ("file", DROP, "connection to the Hub failed"),
    ],
)
def test_each_failure_is_named_in_one_line(hub, repository, route, fault, cause):
    hub.fail(route, fault)
    with pytest.raises(ModelError, match=cause) as caught:
        Classifier.from_pretrained(REPO)
    assert "\n" not in str(caught.value)


def test_an_absent_model_and_a_private_one_without_a_token(repository, monkeypatch):
    with pytest.raises(ModelError, match="no such model"):
        Classifier.from_pretrained("acme/absent")
    repository.private = True
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(ModelError, match="for a private one, run `hf auth login`"):
        Classifier.from_pretrained(REPO)


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_no_network_fails_at_once(monkeypatch, listening):
    monkeypatch.setattr(da_backbones.hub, "ANSWER_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port.getsockname()[1]}")
        started = time.monotonic()
        with pytest.raises(ModelError, match="connection to the Hub failed"):
            Classifier.from_pretrained(REPO)
    assert time.monotonic() - started < 5


@pytest.mark.parametrize("name", ["typo", "runs/typo", "./a/b", "a/b/c", "~/a b", Path("a/b")])
def test_a_mistyped_path_never_reaches_the_hub(hub, tmp_path, monkeypatch, name):
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="no such model folder"):
        Classifier.from_pretrained(name)
    assert not hub.requests


def test_a_revision_reaches_the_hub_past_a_folder_named_as_the_owner(repository, model, photo):
    Path("acme").mkdir()
    assert same(Classifier.from_pretrained(REPO, revision="main"), model)
