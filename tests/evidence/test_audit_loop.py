import csv
import io
import json
import shlex
from pathlib import Path

import pytest

from da_adapt.labelling.archive import Archive, kept_files
from da_adapt.labelling.page import NoClass


@pytest.fixture
def truth(staged, run):
    """The class of each of the audit's images, in its order."""
    target = staged.inputs.target
    files = [Path(target.image(index)) for index in range(len(target))]
    classes = {file.read_bytes(): file.parent.name for file in files}
    names = [image.name for image in Archive.load(run).images]
    return dict(zip(names, map(classes.get, kept_files(run, names)), strict=True))


@pytest.fixture
def answer(da, run):
    """Gives `da audit` these rows as a labels file."""

    def give(rows, header=("path", "label"), encoding="utf-8", **dialect):
        table = io.StringIO()
        csv.writer(table, **dialect).writerows([header, *rows])
        (run.parent / "labels.csv").write_bytes(table.getvalue().encode(encoding))
        return da("audit", run, "--labels", run.parent / "labels.csv")

    return give


def test_from_the_page_to_the_answer_to_the_next_run(da, run, truth, page, tmp_path):
    _, printed, _ = da("audit", run)
    assert "disagree on 72 of 96" in printed
    page.goto(next(word for word in printed.split() if word.startswith("file:")))
    labels = list(truth.values())[:50]
    page.keyboard.press("Enter")  # Nothing is chosen yet, so it labels nothing.
    page.get_by_role("option", name=labels[0]).click()
    page.reload()
    assert page.inner_text("#progress") == "1 of 50 labelled"
    for label in labels[1:]:
        page.keyboard.insert_text(label[:3])
        page.keyboard.press("Enter")
    assert page.locator("#injected").count() == 0
    assert page.evaluate("picture.decode().then(() => picture.naturalWidth)") == 28
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename in printed
    download.value.save_as(saved := tmp_path / "saved.csv")
    rows = list(csv.reader(io.StringIO(saved.read_text("utf-8-sig"))))
    assert [label for _, label in rows[1:]] == [x.replace("=1", "'=1") for x in labels]

    status, printed, _ = da("audit", run, "--labels", saved)
    assert (status, printed.split(":")[0]) == (0, "Better")
    assert f"Use {run / 'model'}." in printed
    command = shlex.split(printed.splitlines()[-1])[1:]
    quick = "--method dsne --backbone lenet --steps 1 --set report=false --set baseline=false"
    status, _, errors = da(*command, *quick.split())
    assert status == 0, errors
    metrics = json.loads(Path(command[-1], "metrics.json").read_text())
    assert metrics["data"]["shots"]["counts"] == {name: labels.count(name) for name in labels}

    da("audit", run, "--images", 60)
    page.reload()
    assert page.inner_text("#progress") == "50 of 60 labelled"


def test_keys_correct_a_label_and_give_the_other_answers(da, run, page):
    da("audit", run, "--images", 3)
    page.goto((run / "audit" / "label.html").as_uri())
    for key in ("?", "?", "ArrowLeft", "!", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    rows = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert [row["label"] for row in rows] == ["cannot tell", "none of these", "007"]


def test_the_page_is_blind(da, run, staged, tmp_path):
    other = staged.write(tmp_path / "swapped", (1, 1, 1, 1, 0, 2, 0, 0), (0, 0, 0, 0, 1, 1, 0, 0))
    for folder in (run, other):
        da("audit", folder)
    text = (run / "audit" / "label.html").read_text()
    assert text == (other / "audit" / "label.html").read_text()
    assert staged.inputs.target.name not in text


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"delimiter": ";", "encoding": "utf-8-sig", "header": ("Path", "LABEL")},
        {"delimiter": "\t", "lineterminator": "\n", "quoting": csv.QUOTE_ALL},
    ],
)
def test_a_file_that_a_spreadsheet_sorted_and_saved(answer, truth, saved):
    rows = sorted((label.replace("007", "7"), name) for name, label in truth.items())
    status, printed, _ = answer([*(row[::-1] for row in rows), ("", "")], **saved)
    assert status == 0
    assert "+37.5 points (exact" in printed
    assert "right on 48, source-only on 12, and neither on 12." in printed


def test_worse_names_the_baseline(answer, run):
    kept = Archive.load(run)
    _, printed, _ = answer([(image.name, kept.classes[image.baseline]) for image in kept.images])
    assert printed.startswith("Worse")
    assert f"Use {run / 'baseline'}." in printed


def test_a_few_labels_cannot_tell_and_a_skipped_image_counts(answer, truth, run):
    first, _, third, fourth = list(truth.items())[:4]
    _, printed, _ = answer([first, third, (fourth[0], "None of these")])
    assert printed.startswith("Cannot tell")
    assert "1 could not be told or were skipped" in printed
    assert "--images 72" in printed
    assert {file.name for file in (run / "audit" / "shots").iterdir()} == {first[0], third[0]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("audit-000000-001.png", "007")], "not an image of this run's audit"),
        ([(None, "zebra")], "has the label 'zebra'"),
        ([(None, "007"), (None, "=1+1")], "two different labels"),
        ([(None, "cannot tell")], "nothing to compare"),
    ],
)
def test_bad_labels_get_a_short_error(answer, truth, rows, message):
    status, _, errors = answer([(name or next(iter(truth)), label) for name, label in rows])
    assert status == 1
    assert message in errors


def test_missing_and_damaged_files_get_a_short_error(da, run):
    assert "no finished run" in da("audit", run.parent)[2]
    assert "is not a file" in da("audit", run, "--labels", run / "labels.csv")[2]
    (run / "labels.xlsx").touch()
    assert "save it as CSV" in da("audit", run, "--labels", run / "labels.xlsx")[2]
    archive = run / "audit" / "candidates.zip"
    archive.write_bytes(archive.read_bytes()[:500])
    assert "is damaged" in da("audit", run)[2]
    archive.unlink()
    assert "nothing to audit" in da("audit", run)[2]


def test_models_that_agree_leave_nothing_to_label(da, staged, tmp_path):
    run = staged.write(tmp_path / "same", adapted=[0] * 8, baseline=[0] * 8)
    assert "agree on all 96" in da("audit", run)[1]


def test_a_class_may_be_called_cannot_tell():
    assert NoClass.UNSURE.label(["Cannot tell", "dog"]) == "[cannot tell]"
