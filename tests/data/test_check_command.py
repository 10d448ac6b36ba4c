import io
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from da_adapt.read.sheet import CAPTION, GAP, SIDE
from data.sensor_files import tiff
from data.user_files import listed, make, picture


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


def test_it_says_what_it_understood(da):
    listed("path,kind,split\na.png,ant,test\nb.png,bee,test\nc.png,bee,train\n")
    Path("t").mkdir()
    Path("t/a.tif").write_bytes(tiff(np.linspace(280, 310, 64, dtype="f4").reshape(8, 8)))
    out = da("check", "s", "t", "--test", "d/labels.csv")[1]
    for fact in (
        "labels from the folders' names",
        "splits by column 'split': test (2), train (1); using test",
        "labels from column 'kind'",
        "source pixel range: 8 bits",
        "target pixel range: values 280 to 310, which become shades 0 to 255",
    ):
        assert fact in out


def test_the_sheet_shows_what_the_network_sees_and_replaces_only_a_sheet(da):
    Path("t").mkdir()
    halves = np.array([[280, 310]], "f4").repeat(8, 0).repeat(32, 1)
    Path("t/a.tif").write_bytes(tiff(halves))
    for _ in range(2):
        assert da("check", "s", "t", "--sheet", "sheet.png")[0] == 0
    sheet, row = Image.open("sheet.png"), CAPTION + SIDE + GAP
    assert sheet.getpixel((40, row + 60)) == Image.open("s/bee/c.png").getpixel((0, 0))
    assert [sheet.getpixel((x, 3 * row + 60)) for x in (20, 80)] == [(0, 0, 0), (255, 255, 255)]
    assert "not a contact sheet" in da("check", "s", "--sheet", "s/ant/a.png")[2]
    assert Path("s/ant/a.png").read_bytes() == picture("s/ant/a.png")


def test_names_that_are_not_utf_8_pass_through_every_command(da, monkeypatch):
    odd = os.fsdecode(b"caf\xe9")
    make(f"s/{odd}/{odd}.png", f"s/猫/{odd}.txt", "s/猫/e.png", f"{odd}/{odd}/{odd}.png")
    for stream in ("stdout", "stderr"):
        monkeypatch.setattr(sys, stream, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    for command in (
        ["check", "s", odd, "--test", odd, "--sheet", "sheet.png"],
        ["adapt", "s", odd, "--test", odd, "--out", "run", "--backbone", "lenet", "--steps", 4],
        ["evaluate", "run", odd],
        ["predict", "run", odd, "--out", "out.csv"],
    ):
        status = da(*command)[0]
        sys.stderr.flush()
        assert status == 0, sys.stderr.buffer.getvalue()
    assert Path("run/report.html").exists()
