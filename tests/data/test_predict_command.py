import csv
import errno
import io
import os
import sys
from pathlib import Path

import pytest

from da_adapt.ship import predictions
from da_backbones import Classifier
from da_data import load_domain
from da_data.loading import Stream
from data.user_files import labelled_files, make, picture, table
from ship.untrained import untrained


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_files_folders_lists_and_parquet_in_the_order_given(da, model_folder):
    make("one.JPG", "d/2024/b.png", "d/a.png", "listed.png")
    Path("list.txt").write_text("listed.png\n")
    Path("hub/data").mkdir(parents=True)
    table([0]).to_parquet("hub/data/test.parquet")
    status, out, _ = da("predict", model_folder, "one.JPG", "d", "list.txt", "hub")
    files = ["one.JPG", "d/a.png", "d/2024/b.png", str(Path("listed.png").absolute())]
    expected = Classifier.from_pretrained(model_folder).predict([*files, picture(0)])
    assert status == 0
    assert [row["path"] for row in rows(out)] == [*files, "hub#0"]
    assert [row["label"] for row in rows(out)] == [label for label, _ in expected]
    found = [float(row["confidence"]) for row in rows(out)]
    assert found == pytest.approx([confidence for _, confidence in expected], abs=1e-6)


def test_top_k_is_ranked_and_stops_at_the_number_of_classes(da, model_folder):
    make("a.png")
    model = Classifier.from_pretrained(model_folder)
    ranked = sorted(zip(model.probabilities("a.png")[0].tolist(), model.classes, strict=True))[::-1]
    (row,) = rows(da("predict", model_folder, "a.png", "--top-k", 9)[1])
    assert len(row) == 7
    for rank, (probability, name) in zip(["", "_2", "_3"], ranked, strict=True):
        assert row[f"label{rank}"] == name
        assert float(row[f"confidence{rank}"]) == pytest.approx(probability, abs=1e-6)


def test_unreadable_files_are_named_and_shift_no_row(da, model_folder):
    make("d/b.png", "d/d.png", "d/Thumbs.db")
    whole = da("predict", model_folder, "d")
    assert whole[0] == 0
    for name in "ace":
        Path(f"d/{name}.png").write_bytes(b"broken")
    status, out, errors = da("predict", model_folder, "d")
    assert (status, out) == (1, whole[1])
    assert all(f"skipped d/{name}: " in errors for name in ("a.png", "c.png", "e.png", "Thumbs.db"))
    assert "2 images predicted, 4 files skipped" in errors


def test_reading_stays_two_batches_ahead_of_writing(model_folder, monkeypatch, capsys):
    file, waiting = picture(0), []

    def many(name, skipped):
        written = 0
        for number in range(1500):
            written += capsys.readouterr().out.count("\n")
            waiting.append(number - written)
            yield str(number), file

    monkeypatch.setattr(predictions, "stream_images", lambda *given: Stream(many(*given)))
    predictions.predict(Classifier.from_pretrained(model_folder), ["many"], None, 1, "fp32")
    assert len(waiting) == 1500
    assert max(waiting) < 2 * 256


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)"])
def test_no_name_becomes_a_formula_and_the_file_reads_back(da, name):
    untrained(classes=[name]).save_pretrained("model")
    make(f"{name}.png")
    assert da("predict", "model", "--out", "out.csv", "--", f"{name}.png")[0] == 0
    (row,) = rows(Path("out.csv").read_text("utf-8"))
    assert (row["path"], row["label"]) == (f"'{name}.png", f"'{name}")
    assert labelled_files(load_domain("out.csv")) == {f"{name}.png": name}


def test_awkward_file_names_keep_one_row_each(da, model_folder):
    names = ['d/a,"b".png', "d/c\nd.png", "d/e\r=1.png", "d/é.png", os.fsdecode(b"d/\xe9.png")]
    make(*names)
    assert da("predict", model_folder, "d", "--out", "out.csv")[0] == 0
    written = [row["path"] for row in rows(os.fsdecode(Path("out.csv").read_bytes()))]
    assert written == [name.replace("\r", "\\r") for name in names]
    assert len(rows(da("predict", model_folder, "d")[1])) == len(names)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.png", "--out", "labels.csv"], "does not hold predictions"),
        (["a.png", "--out", "pipe"], "not a regular file"),
        (["a.png", "--out", "a.png/out.csv"], "a.png"),
        (["a.png", "typo.png", "--out", "out.csv"], "no such file"),
        (["empty", "--out", "out.csv"], "no readable images"),
    ],
)
@pytest.mark.skipif(os.name == "nt", reason="it makes a named pipe")
def test_a_mistake_changes_no_file(da, model_folder, arguments, cause):
    make("a.png")
    Path("labels.csv").write_text("path,label\n")
    Path("empty").mkdir()
    os.mkfifo("pipe")
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    status, _, errors = da("predict", model_folder, *arguments)
    assert (status, errors.count("\n")) == (1, 1)
    assert cause in errors
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


def test_a_full_disk_leaves_the_earlier_predictions(da, model_folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    make("a.png", "b.png")
    da("predict", model_folder, "a.png", "--out", "out.csv")
    monkeypatch.setattr(os, "fsync", full)
    status, _, errors = da("predict", model_folder, "b.png", "--out", "out.csv")
    assert status == 1
    assert "No space left on device: 'out.csv'" in errors
    assert [row["path"] for row in rows(Path("out.csv").read_text())] == ["a.png"]


@pytest.mark.parametrize(
    ("other", "status"),
    [("d/b.CR2", 1), ("d/b.jxl", 1), ("d/scan", 1), ("d/notes.txt", 0), ("d/.DS_Store", 0)],
)
def test_a_picture_that_cannot_be_read_fails_the_command_and_a_note_does_not(
    da, model_folder, other, status
):
    make(other)
    assert da("predict", model_folder, "d")[0] == 1
    make("d/a.png")
    assert da("predict", model_folder, "d")[0] == status


def test_a_folder_is_read_whole_unless_a_split_is_named(da, model_folder):
    make("d/train/a.png", "d/test/b.png")
    assert len(rows(da("predict", model_folder, "d")[1])) == 2
    assert [x["path"] for x in rows(da("predict", model_folder, "d?split=test")[1])] == [
        "d/test/b.png"
    ]
    assert "leave out split=test" in da("predict", model_folder, "d/train/a.png?split=test")[2]


def test_the_output_is_utf_8_whatever_the_terminal(da, model_folder, monkeypatch):
    make("d/猫.png", os.fsdecode(b"d/\xe9.png"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert da("predict", model_folder, "d")[0] == 0
    written = rows(sys.stdout.buffer.getvalue().decode())
    assert [row["path"] for row in written] == ["d/猫.png", "d/\\udce9.png"]
