import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from da_adapt import adapt
from da_adapt.run.labels import NoClass
from drawing import draw_folder
from evidence.labeller import answer, give, metrics, questions, rows_of, typed


@pytest.fixture
def untested(staged, tmp_path):
    """The staged run without its test set: right on 72 of 96 images, and its baseline on 36."""
    return staged.write(tmp_path / "new camera", test=False)


def test_the_answer_reaches_the_metrics_the_report_and_the_card(da, untested):
    weights = (untested / "model" / "model.safetensors").read_bytes()
    assert "not known yet" in (untested / "report.html").read_text()
    printed = answer(da, "audit", untested)
    found = metrics(untested)
    audit, (low, high) = found["audit"], found["audit"]["interval"]
    assert (audit["labels"], audit["images"], found["verdict"]["answer"]) == (50, 96, "better")
    assert audit["new_interval"][0] < low < 0.75 < high < audit["new_interval"][1]
    assert audit["comparison"]["interval"][0] < 0.375 < audit["comparison"]["interval"][1]
    sentence = f"right on {audit['accuracy']:.1%} of the 96 target images (95% interval {low:.1%}"
    report, card = ((untested / x).read_text() for x in ("report.html", "model/README.md"))
    assert all(sentence in text for text in (printed, report, card))
    assert "nproven" not in report.replace("<section", "")
    assert f"Use {untested / 'model'}." in printed
    assert (untested / "model" / "model.safetensors").read_bytes() == weights


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"delimiter": ";", "encoding": "utf-8-sig", "header": ("Path", "LABEL")},
        {"delimiter": "\t", "lineterminator": "\n", "quoting": csv.QUOTE_ALL},
    ],
)
def test_all_labels_in_a_file_that_a_spreadsheet_sorted_and_saved(da, untested, saved):
    rows = sorted(
        (x.replace("007", "7"), p) for p, x in questions(da, "audit", untested, "--images", 96)
    )
    printed = give(da, "audit", untested, [*(row[::-1] for row in rows), ("", "")], **saved)[1]
    assert "right on 75.0% of the 96 target images (95% interval 75.0% to 75.0%)" in printed
    assert "+37.5 points (every image on which they differ has a label). On new images" in printed
    assert "right on 48, source-only on 12, and neither on 12." in printed
    low, high = metrics(untested)["audit"]["comparison"]["new_interval"]
    assert (low, high) == pytest.approx((0.375 - 0.15, 0.375 + 0.13), abs=0.02)


def test_worse_names_the_baseline(da, staged, tmp_path):
    run = staged.write(tmp_path / "run", (1, 1, 1, 1, 0, 2, 0, 0), (0, 0, 0, 0, 1, 1, 0, 0))
    printed = answer(da, "audit", run)
    assert "\nWorse" in printed
    assert f"Use {run / 'baseline'}." in printed


def test_models_that_agree_still_have_an_accuracy(da, staged, tmp_path):
    run = staged.write(tmp_path / "same", adapted=[0, 1] * 4, baseline=[0, 1] * 4)
    assert "agree on all of the 96" in answer(da, "audit", run)
    assert metrics(run)["audit"]["accuracy"] == pytest.approx(0.5, abs=0.15)


def test_an_audit_grows_and_never_drops_a_label(da, run):
    asked = questions(da, "audit", run, "--images", 80)
    assert questions(da, "audit", run) == asked
    give(da, "audit", run, asked[:60])
    give(da, "audit", run, asked[:10])  # From a stale tab.
    assert "keeps the 60 images" in da("audit", run, "--images", 20)[1]
    assert metrics(run)["audit"]["labels"] == 60
    give(da, "audit", run, asked[60:70], "--images", 90, "--out", run.parent / "more.csv")
    more = [row["path"] for row in rows_of(run.parent / "more.csv")]
    assert (len(more), more[:10]) == (20, [path for path, _ in asked[70:]])
    assert metrics(run)["audit"]["labels"] == 70


def test_only_the_images_that_it_drew_count(da, run, staged):
    everything = [(str(x), x.parent.name) for x in Path(staged.inputs.target.name).glob("*/*")]
    assert "Left out 46 labelled images" in give(da, "audit", run, everything)[1]
    assert metrics(run)["audit"]["labels"] == 50


def test_skipped_images_and_those_of_no_class_count_against_the_model(da, run):
    asked = questions(da, "audit", run)
    give(da, "audit", run, asked[:10] + asked[20:])
    skipped = metrics(run)["audit"]
    give(da, "audit", run, [(path, "None of these") for path, _ in asked[10:20]])
    junk = metrics(run)["audit"]
    give(da, "audit", run, asked)
    whole = metrics(run)["audit"]
    assert (skipped["unsure"], junk["no_class"]) == (10, 10)
    assert junk["accuracy"] < whole["accuracy"] - 0.08
    assert skipped["interval"][0] <= junk["interval"][0] < whole["interval"][0]


def test_the_printed_command_trains_again_with_the_runs_options(da, shapes, tmp_path):
    options = "--method dsne --backbone lenet --steps 3 --seed 4 --set lr=0.002 --set report=false"
    data = shapes / "source", shapes / "target", "--labeled-target", shapes / "shots"
    da("adapt", *data, *options.split(), "--out", tmp_path / "run")
    again = typed(answer(da, "audit", tmp_path / "run", "--images", 9).splitlines()[-1])
    assert da(*again)[0] == 0
    first, second = metrics(tmp_path / "run"), metrics(Path(again[-1]))
    assert (second["settings"], second["data"]["shots"]["images"]) == (first["settings"], 6 + 9)


def test_a_moved_run_without_its_data_asks_about_copies(da, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    classes = {file.read_bytes(): file.parent.name for file in data.glob("target/*/*")}
    adapt(data / "source", data / "target", tmp_path / "run", backbone="siglip2", quiet=True)
    shutil.rmtree(data)
    run = (tmp_path / "run").rename(tmp_path / "moved")
    for command in ("label", "audit"):
        asked = questions(da, command, run, "--images", 10)
        give(da, command, run, [(path, classes[Path(path).read_bytes()]) for path, _ in asked])
    assert (metrics(run)["teaching"]["labels"], metrics(run)["audit"]["labels"]) == (10, 10)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("elsewhere/0.png", "007")], "not an image of this run's target"),
        ([(None, "zebra")], "'zebra' is none of the classes"),
        ([(None, "007"), (None, "=1+1")], "two different labels"),
        ([(None, "cannot tell")], "nothing to compare"),
        ([(None, "")], "has no labels yet"),
    ],
)
def test_bad_labels_get_a_short_error(da, run, rows, message):
    first = questions(da, "audit", run)[0][0]
    status, _, errors = give(da, "audit", run, [(path or first, label) for path, label in rows])
    assert (status, "audit" in metrics(run)) == (1, False)
    assert message in errors


def test_out_replaces_no_file_that_holds_work(da, run):
    file = run.parent / "labels.csv"
    give(da, "audit", run, asked := questions(da, "audit", run)[:5])
    assert da("audit", run, "--out", file)[0] == 0
    for name, text in {
        "labels.csv": f"path,label\n{asked[0][0]},cannot tell\n",
        "notes.csv": "a,b\n1,2\n",
        "index.html": "<p>mine",
    }.items():
        (run.parent / name).write_text(text)
        assert da("audit", run, "--out", run.parent / name)[0] == 1
        assert (run.parent / name).read_text() == text


def test_missing_and_damaged_files_get_a_short_error(da, run):
    assert "no finished run" in da("audit", run.parent)[2]
    assert "is not a file" in da("audit", run, "--labels", run / "labels.csv")[2]
    (run / "labels.xlsx").touch()
    assert "save it as CSV" in da("audit", run, "--labels", run / "labels.xlsx")[2]
    archive = run / "pictures.zip"
    archive.write_bytes(archive.read_bytes()[:500])
    assert "is damaged" in da("audit", run)[2]
    archive.unlink()
    assert "--resume" in da("audit", run)[2]


def test_a_class_may_be_called_cannot_tell():
    assert NoClass.beside(["Cannot tell", "dog"]).unsure == "[cannot tell]"


def test_max_error_passes_images_only_once_labels_vouch_for_them(da, shapes, tmp_path):
    def reviewed(data, limit=0.1):
        status, out, errors = da("predict", run, data, "--max-error", limit)
        assert status == 0
        return [row["review"] == "true" for row in csv.DictReader(io.StringIO(out))], errors

    target = draw_folder(tmp_path / "target", 60, seed=5, shifted=True)
    run = adapt(shapes / "source", target, tmp_path / "run", backbone="siglip2", quiet=True).path
    flags, errors = reviewed(shapes / "test")
    assert all(flags)
    assert "at least 22" in errors
    answer(da, "audit", run, "--images", 12)
    flags, errors = reviewed(shapes / "test")
    assert all(flags)
    answer(da, "audit", run, "--images", errors.split()[-1])
    answer(da, "audit", run, "--images", 80)
    flags, errors = reviewed(shapes / "test")
    assert sum(flags) < len(flags) / 2
    assert f"{flags.count(False)} of 27 images need no review" in errors
    assert all(reviewed(shapes / "test", 0.001)[0])
    assert str(tmp_path) not in json.dumps(json.loads((run / "model/config.json").read_text()))
