"""Bad input gets one short message and a non-zero status, and loses nothing."""

import errno
import json
import os

import pytest

from da_adapt.run.folder import RunFolder
from da_backbones import Classifier

QUICK = ("--steps", 6, "--batch-size", 6, "--set", "report=false")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["source", "./nowhere"], "nowhere"),
        (["source", "empty"], "empty"),
        (["source"], "nothing to adapt to"),
        (["source", "target", "--method", "tnp"], "unknown method 'tnp'"),
        (["source", "target", "--method", "dsne"], "--labeled-target"),
        (["source", "target", "--set", "treshold=1"], "did you mean threshold"),
        (["source", "target", "--set", "lr=fast"], "lr must be a number"),
        (["source", "target", "--set", "decay=7"], "decay must be from 0 to 1"),
        (["source", "target", "--set", "depth=adapter", "--backbone", "lenet"], "from scratch"),
        (["source", "target", "--backbone", "resnet5O"], "Did you mean resnet50"),
        (["source", "target", "--method", "align", "--backbone", "conv6"], "for align"),
        (["source", "target", "--method", "nowhere:Mine"], "No module named 'nowhere'"),
        (["source", "target", "--method", "json:JSONDecoder"], "not a subclass of Method"),
        (["source", "target", "--set", "select=oracle"], "test labels never choose"),
        (["source", "target", "--shares", "bar=1,rnig=2"], "names 'rnig'"),
        (["source", "target", "--shares", "even", "--method", "dann"], "does not use --shares"),
        (["source", "target", "--sneed", "1"], "--sneed"),
        (["source", "target", "--set", "lr=1e30", "--set", "optimizer=sgd"], "not finite"),
    ],
)
def test_a_mistake_is_named(arguments, cause, da, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in ("source", "target"):
        (tmp_path / name).symlink_to(shapes / name)
    status, _, errors = da("adapt", *arguments, "--out", "run", *QUICK)
    assert status != 0
    assert cause in errors.splitlines()[-1]
    RunFolder(tmp_path / "run").check_free(resume=False)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_run_is_never_overwritten_and_resumes_only_as_it_was(da, shapes, tmp_path):
    command = ("adapt", shapes / "source", shapes / "target", "--out", tmp_path, *QUICK)
    assert da(*command)[0] == 0
    before = contents(tmp_path)
    other_data = ("adapt", shapes / "source", shapes / "test", *command[3:], "--resume")
    for arguments, cause in [
        (command, "already holds a run"),
        ((*command, "--resume", "--set", "lr=0.5"), "lr was 0.003, is now 0.5"),
        ((*command, "--resume", "--method", "tpn"), "method was auto, is now tpn"),
        (other_data, "target data was 45 images"),
    ]:
        status, _, errors = da(*arguments)
        assert (status, cause in errors) == (1, True), errors
    assert da(*command, "--resume")[0] == 0
    assert contents(tmp_path) == before


def test_a_folder_that_cannot_be_made_is_named(da, shapes, tmp_path):
    (tmp_path / "file").touch()
    out = tmp_path / "file" / "run"
    status, _, errors = da("adapt", shapes / "source", shapes / "target", "--out", out, *QUICK)
    assert status == 1
    assert str(out) in errors.splitlines()[-1]


@pytest.mark.parametrize("writes", [3, 9, 13, 15, 19])
def test_a_full_disk_keeps_the_last_checkpoint(writes, da, shapes, tmp_path, monkeypatch):
    data = ("adapt", shapes / "source", shapes / "target", *QUICK, "--set", "checkpoint_seconds=0")
    assert da(*data, "--out", tmp_path / "whole")[0] == 0
    room = iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        status, _, errors = da(*data, "--out", tmp_path / "run")
    assert status == 1
    assert "No space left" in errors.splitlines()[-1]
    assert list((tmp_path / "run" / "checkpoints").glob("*.safetensors"))
    assert da(*data, "--out", tmp_path / "run", "--resume")[0] == 0
    whole, resumed = (tmp_path / name / "model" / "model.safetensors" for name in ("whole", "run"))
    assert resumed.read_bytes() == whole.read_bytes()


def test_a_corrupt_image_is_named_and_training_goes_on(da, shapes, tmp_path):
    target = tmp_path / "target"
    target.mkdir()
    (target / "good").symlink_to(shapes / "target")
    (target / "cut.png").write_bytes((shapes / "target" / "bar" / "0.png").read_bytes()[:200])
    status, _, errors = da("adapt", shapes / "source", target, "--out", tmp_path / "run", *QUICK)
    assert (status, "cut.png" in errors) == (0, True)
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["data"]["target"]["images"] == 45
    assert Classifier.from_pretrained(tmp_path / "run").classes == ("bar", "cross", "ring")
