import errno
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect
from safetensors.torch import load_file, save_file

from da_adapt import adapt, report
from da_adapt.judge.advice import next_step
from da_adapt.judge.evidence import Comparison
from da_adapt.judge.outcome import Outcome
from da_adapt.labelling.sitting import updated
from da_adapt.report import curves, tables
from da_adapt.run import pictures
from da_adapt.run.labels import Labels
from da_backbones import Classifier
from da_data import Domain
from da_train.selection import Predictions
from drawing import draw_folder
from evidence.labeller import answer, typed


def sections(run):
    text = (run / "report.html").read_text()
    assert not re.search(r"\b(nan|inf)\b", re.sub(r'"data:[^"]*"', "", text))
    return re.findall(r'<section id="(\w+)"', text), text


def test_the_report_in_a_browser(run, staged, page):
    page.goto((run / "report.html").as_uri())
    assert (
        page.locator("section").first.locator("h1").inner_text() == "Adaptation helped: 75% right"
    )
    assert "+37.5 points on 48 test images" in page.inner_text("#evidence")
    assert page.locator(".figures b").all_inner_texts() == ["37.5%", "75.0%"]
    assert page.locator(".map").count() == 2 + 9
    charts = set(page.locator(".chart figcaption").all_inner_texts())
    assert {"Confidence", "Class shares", "Pseudo-label error", "source"} <= charts

    names = page.locator(".per-class tr + tr th").all_inner_texts()
    assert sorted(names) == sorted(staged.inputs.source.classes)
    assert page.locator("#injected").count() == 0
    right = [m.locator(".same").all_inner_texts() for m in page.locator(".matrix").all()]
    assert [sum(map(int, cells)) for cells in right] == [18, 36]
    notes = page.locator(".gallery > p").all_inner_texts()
    assert [note.split()[0] for note in notes[:3]] == ["24", "6", "72"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth === 28)")

    colours = (
        "new Set([...maps.querySelectorAll('path')].map(p => getComputedStyle(p).stroke)).size"
    )
    assert page.evaluate(colours) == 2
    page.get_by_label("by class").check()
    assert page.evaluate(colours) == 3
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.parametrize(("width", "height"), [(390, 664), (1280, 720)])
def test_the_first_screen_says_it_all_and_its_command_works(da, muddled, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    commands = []
    da("report", muddled)  # The copied report names the run that other tests share.
    Path("IMAGES").symlink_to("new")
    for quality in ("Unknown", "Unknown", "95% interval"):
        page.goto((muddled / "report.html").as_uri())
        for part in ("h1", "#done", "#quality", "#weak", "#model", "#next"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert quality in page.inner_text("#quality")
        assert not re.search("signal|effective|shots|nproven", page.inner_text("body"), re.I)
        assert Classifier.from_pretrained(page.inner_text("#model"))
        command = typed(page.inner_text("#next"))
        assert da(*command)[0] == 0
        commands.append(command[0])
        if len(commands) < 3:
            answer(da, command[0], muddled, "--images", 40)
    assert commands[:2] == ["label", "audit"]


def test_pages_that_are_passed_on_hold_no_path(da, shapes, tmp_path):
    second = shutil.copytree(shapes / "source", tmp_path / "Ann and Bo" / "second camera")
    run, data = tmp_path / "Ann and Bo" / "run", (shapes / "source", shapes / "target")
    assert da("adapt", *data, "--source", second, "--method=align", "--out", run)[0] == 0
    assert da("label", run, "--out", tmp_path / "page.html")[0] == 0
    text = sections(run)[1]
    assert "source and second camera" in text
    for shared in (text, (tmp_path / "page.html").read_text()):
        assert not re.search(f"Ann and|{tmp_path.parent.name}", shared)
    assert "IMAGES" in next_step(_accurate(Outcome.load(run)), shared=True).command


def _accurate(outcome):
    return Outcome(outcome.run, outcome.metrics | {"accuracy": 1.0})


def test_a_class_that_got_worse_comes_first_even_on_a_phone(staged, page, tmp_path):
    run = staged.write(tmp_path / "run", adapted=[0] * 8, baseline=[0] * 8)
    outcome, last = Outcome.load(run), staged.inputs.source.classes[-1]
    file = outcome.adapted.path / "outputs.safetensors"
    tensors = {key: tensor.clone() for key, tensor in load_file(file).items()}
    save_file(tensors | {"test:classes": tensors["test:classes"] % 2}, file)
    updated(run)
    page.set_viewport_size({"width": 390, "height": 664})
    page.goto((run / "report.html").as_uri())
    assert page.inner_text("#weak").startswith(f"Got worse: {last} (100% → 0%).")
    row = page.locator(".per-class tr + tr").first
    assert row.locator("th").inner_text() == last
    change = row.locator(".down").bounding_box()
    assert change["x"] + change["width"] < 390


def test_the_audits_images_are_folded_away(run, staged, page):
    page.goto((run / "report.html").as_uri())
    target = staged.inputs.target
    names = ["/".join(Path(target.image(i)).parts[-2:]) for i in range(len(target))]
    ids = [digest.hex() for digest in target.digests]
    asked = {names[ids.index(x)] for x in list(Outcome.load(run).sample(Labels()).images)[:50]}

    def shown(gallery, which):
        images = page.locator(".gallery", has_text=gallery).locator(which).all()
        return {image.get_attribute("alt") for image in images}

    assert len(shown("Changed", "img:visible") - asked) == 12
    least = set(names[-12:])
    assert shown("Least confident", "details img") == least & asked != set()
    assert shown("Least confident", "img:visible") == least - asked


def test_two_classes_one_step_and_no_test_set(run_of, tmp_path):
    source = draw_folder(tmp_path / "source", 1, 0, classes=("a", "b"))
    target = draw_folder(tmp_path / "target", 1, 1, classes=("a",))
    found, text = sections(run_of(source, target, method="tpn", steps=1))
    assert found == [
        "verdict",
        "evidence",
        "classes",
        "checks",
        "maps",
        "training",
        "images",
        "run",
    ]
    assert "No gain is proven without labels" in text
    assert "Where predictions moved" in text
    assert "Pseudo-label" not in text


def test_shots_alone(run_of, shapes):
    run = run_of(shapes / "source", labeled_target=shapes / "shots", method="dsne", steps=2)
    found, text = sections(run)
    assert found == ["verdict", "evidence", "maps", "training", "run"]
    assert "Before: fine-tune" in text
    assert "labelled target images" in text


@pytest.mark.parametrize("options", [{"settings": {"baseline": False}}, {"method": "source-only"}])
def test_one_model_is_compared_with_nothing(run_of, shapes, options):
    data = shapes / "source", shapes / "target"
    run = run_of(*data, test=shapes / "test", steps=1, **options)
    found, text = sections(run)
    assert found == ["verdict", "evidence", "classes", "maps", "training", "images", "run"]
    assert "Nothing was compared" in text
    assert "Before:" not in text


def test_a_report_that_was_turned_off_can_be_written_later(run_of, shapes, da):
    run = run_of(shapes / "source", shapes / "target", steps=1, settings={"report": False})
    assert not (run / "report.html").exists()
    assert (run / "pictures.zip").exists()
    assert da("report", run)[0] == 0
    _, text = sections(run)
    assert "After: dann" in text
    assert "Step 0" not in text


def test_a_moved_run_writes_the_same_report_without_its_data(shapes, tmp_path, da):
    data = shutil.copytree(shapes, tmp_path / "data")
    options = {"method": "dann,mcc", "backbone": "lenet", "steps": 8, "test": data / "test"}
    made = adapt(data / "source", data / "target", tmp_path / "run", quiet=True, **options).path
    moved = shutil.copytree(made, tmp_path / "elsewhere" / "run")
    found, text = sections(made)
    for gone in (data, made):
        shutil.rmtree(gone)
    (moved / "report.html").unlink()
    assert da("report", moved)[0] == 0
    assert sections(moved) == (found, text.replace(str(made), str(moved)))
    assert "candidates" in found
    assert "data:image/png" in text


def test_a_full_disk_costs_only_the_pages(staged, tmp_path, monkeypatch, capsys):
    def full(path, content=None):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(report, "write_atomically", full)
    monkeypatch.setattr(pictures, "replacing", full)
    run = staged.write(tmp_path)
    assert Classifier.from_pretrained(run / "model").classes == staged.inputs.source.classes
    assert (run / "metrics.json").exists()
    errors = capsys.readouterr().err
    assert "but not the report: [Errno 28] No space" in errors
    assert "but not the pictures" in errors


def test_pseudo_label_error_is_counted_against_the_true_labels(run, staged):
    outcome, truth = Outcome.load(run), staged.truth("test")
    unsure, snapshots = torch.arange(len(truth)) < 12, outcome.adapted.outputs.snapshots
    snapshots[8] |= {"test_labels": (truth + unsure) % 3, "test_confidence": 1 - unsure.float()}
    outcome.models["baseline"].outputs.predictions["test"].classes[:, 0] = (truth + 1) % 3
    chart = curves.behaviour(outcome)[-1]
    assert [series.points[-1] for series, _ in chart.lines] == [(8, 0.25), (8, 0), (8, 1)]


def test_a_thousand_classes_and_a_hundred_thousand_images(run_of):
    def noise(seed):
        file = io.BytesIO()
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8), "u1")).save(
            file, "png"
        )
        return file.getvalue()

    source = Domain.of("noise", list(map(noise, range(1000))), [f"c{i:03}" for i in range(1000)])
    run = run_of(source, Domain.of("new", [noise(1000)]), steps=1)
    assert (run / "report.html").stat().st_size < 1_000_000
    outcome, truth, sure = Outcome.load(run), torch.arange(100_000) % 1000, torch.ones(100_000, 1)
    before, after = (Predictions(truth.where(truth != c, 5)[:, None], sure) for c in (777, 321))
    outcome.comparisons["test"] = Comparison(
        "test", len(truth), truth, after, before, torch.arange(len(truth))
    )

    listed = tables.by_class(outcome)
    assert [row.name for row in listed.rows[:2]] == ["c321", "c777"]
    assert (len(listed.rows), listed.left_out) == (40, 960)
    names, counts = listed.matrices["baseline"]
    assert counts[names.index("c777")][names.index("c005")] == 100
