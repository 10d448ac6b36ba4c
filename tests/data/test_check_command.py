import shutil
from pathlib import Path

import pytest

from data.user_files import make, picture


@pytest.fixture(autouse=True)
def _source(_in_an_empty_folder):
    make("s/ant/a.png", "s/ant/b.png", "s/bee/c.png", "s/cat/d.png")


def test_counts_by_class_and_the_classes_that_differ(da):
    make("t/ANT/e.png", "t/bee/f.png", "t/bee/g.png", "t/stray/h.png", "test/cat/i.png")
    status, out, _ = da("check", "s", "t", "--test", "test")
    assert status == 0
    assert [line.split() for line in out.splitlines()[-4:]] == [
        ["class", "source", "test", "target"],
        ["ant", "2", "0", "1"],
        ["bee", "1", "0", "2"],
        ["cat", "1", "1", "0"],
    ]
    assert "only in the source: 'cat'\nonly in the target: 'stray'" in out
    assert "no images of 'ant', 'bee'" in out


def test_dates_are_not_reported_as_classes(da):
    make("t/2024-01/e.png", "t/2024-02/f.png")
    status, out, _ = da("check", "s", "t")
    assert status == 0
    assert "target: 2 images" in out
    assert "2024" not in out


def test_every_skipped_file_is_named(da):
    cut = [f"s/bee/cut{number}.png" for number in range(7)]
    for name in cut:
        Path(name).write_bytes(picture(name)[:45])
    make("s/ant/Thumbs.db")
    out = da("check", "s")[1]
    assert "source: 4 images" in out
    assert "skipped 8:" in out
    assert all(f"    {name}: " in out for name in [*cut, "s/ant/Thumbs.db"])


def test_duplicates_within_and_between_domains(da):
    make("t/e.png", "test/ant/f.png", "shots/bee/g.png")
    for original, copy in {
        "s/ant/a.png": "test/ant/leak.png",
        "shots/bee/g.png": "test/ant/shot.png",
        "test/ant/f.png": "t/unlabelled.png",
        "s/cat/d.png": "t/same.png",
        "s/ant/b.png": "s/bee/twin.png",
    }.items():
        shutil.copy(original, copy)
    out = da("check", "s", "t", "--test", "test", "--labeled-target", "shots")[1]
    for fact in (
        "test: 1 images",
        "test/ant/leak.png: also a source image",
        "test/ant/shot.png: also a labelled target image",
        "1 test images are also in the target",
        "1 target images are also in the source",
        "in two classes: s/ant/b.png and s/bee/twin.png",
    ):
        assert fact in out


@pytest.mark.parametrize("command", [["check"], ["adapt", "--method", "tpn", "--out", "run"]])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["one", "s"], "has one class, 'images'"),
        (["s", "s", "--test", "s"], "every test image is also a source image"),
        (["s", "s", "--test", "other"], "classes that the source lacks: 'dog'"),
        (["s", "typo"], "no such file"),
    ],
)
def test_unusable_data_stops_both_commands_before_training(da, command, arguments, cause):
    make("one/images/a.png", "other/dog/a.png")
    status, _, errors = da(*command, *arguments)
    assert (status, errors.count("\n")) == (1, 1)
    assert cause in errors
    assert not Path("run").exists()
