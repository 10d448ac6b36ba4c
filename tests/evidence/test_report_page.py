import errno
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from da_adapt import pages
from da_adapt.judge import evidence
from da_adapt.judge.metrics import Predictions
from da_adapt.labelling import candidates
from da_adapt.report import curves, tables, write_report
from da_backbones import Classifier
from da_data import Domain
from drawing import draw_folder


def sections(run):
    text = (run / "report.html").read_text()
    assert not re.search(r"\b(nan|inf)\b", re.sub(r'"data:[^"]*"', "", text))
    return re.findall(r'<section id="(\w+)"', text), text


def test_the_report_in_a_browser(run, staged, page):
    page.goto((run / "report.html").as_uri())
    assert page.locator("section").first.locator("h1").inner_text() == "Adaptation helped"
    assert "+37.5 points on 48 test images" in page.inner_text("#verdict")
    assert page.locator(".figures b").all_inner_texts() == ["37.5%", "75.0%"]
    assert page.locator(".map").count() == 2 + 9
    charts = set(page.locator(".chart figcaption").all_inner_texts())
    assert {"Confidence", "Class shares", "Pseudo-label error", "source"} <= charts

    names = page.locator(".per-class tr + tr th").all_inner_texts()
    assert names == list(staged.feed.inputs.source.classes)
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


def test_the_audits_images_are_folded_away(run, staged, page):
    page.goto((run / "report.html").as_uri())
    target = staged.feed.inputs.target
    names = ["/".join(Path(target.image(i)).parts[-2:]) for i in range(len(target))]
    asked = {names[index] for index in staged.audited[:50]}

    def shown(gallery, which):
        images = page.locator(".gallery", has_text=gallery).locator(which).all()
        return {image.get_attribute("alt") for image in images}

    assert len(shown("Changed", "img:visible") - asked) == 12
    least = set(names[-12:])
    assert shown("Least confident", "details img") == least & asked != set()
    assert shown("Least confident", "img:visible") == least - asked


def test_a_handed_over_baseline_is_explained(staged, written):
    metrics = staged.metrics | evidence.test_metrics(staged.comparisons["test"], handed_over=True)
    metrics |= {"handed_over_baseline": True, "warnings": {"collapse": "it <collapsed>"}}
    _, text = sections(written(replace(staged, metrics=metrics)))
    assert "holds the baseline" in text
    assert "it &lt;collapsed&gt;" in text
    assert re.findall(r"<div><b>([\d.]+)%", text) == ["37.5", "75.0"]


def test_two_classes_one_step_and_no_test_set(outcome_of, tmp_path):
    source = draw_folder(tmp_path / "source", 1, 0, classes=("a", "b"))
    target = draw_folder(tmp_path / "target", 1, 1, classes=("a",))
    found, text = sections(outcome_of(source, target, method="tpn", steps=1)[1])
    assert found == ["verdict", "signals", "maps", "training", "classes", "images", "run"]
    assert "No gain is proven without labels" in text
    assert "Where predictions moved" in text
    assert "Pseudo-label" not in text


def test_shots_alone(outcome_of, shapes):
    _, run = outcome_of(shapes / "source", labeled_target=shapes / "shots", method="dsne", steps=2)
    found, text = sections(run)
    assert found == ["verdict", "maps", "training", "run"]
    assert "Before: fine-tune" in text
    assert "labelled target images" in text


@pytest.mark.parametrize("options", [{"settings": {"baseline": False}}, {"method": "source-only"}])
def test_one_model_is_compared_with_nothing(outcome_of, shapes, options):
    data = shapes / "source", shapes / "target"
    _, run = outcome_of(*data, test=shapes / "test", steps=1, **options)
    found, text = sections(run)
    assert found == ["verdict", "maps", "training", "classes", "images", "run"]
    assert "Nothing was compared" in text
    assert "Before:" not in text
    assert not (run / "audit").exists()


def test_the_report_can_be_turned_off(outcome_of, shapes):
    _, run = outcome_of(shapes / "source", shapes / "target", steps=1, settings={"report": False})
    assert not (run / "report.html").exists()
    assert (run / "audit" / "candidates.zip").exists()


def test_a_run_resumed_without_snapshots(staged, written):
    adapted = replace(staged.adapted, history=replace(staged.adapted.history, snapshots={}))
    _, text = sections(written(replace(staged, adapted=adapted)))
    assert "After: dann" in text
    assert "Step 0" not in text


def test_a_full_disk_costs_only_the_pages(staged, written, monkeypatch, capsys):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(pages, "write_atomically", full)
    monkeypatch.setattr(candidates, "write_atomically", full)
    run = written(staged)
    assert Classifier.from_pretrained(run / "model").classes == staged.feed.inputs.source.classes
    assert (run / "metrics.json").exists()
    errors = capsys.readouterr().err
    assert "but not the report: [Errno 28] No space" in errors
    assert "but not the images for `da audit`" in errors


def test_pseudo_label_error_is_counted_against_the_true_labels(staged):
    truth = staged.comparisons["test"].labels
    unsure = torch.arange(len(truth)) < 12
    last = staged.adapted.history.snapshots[8] | {
        "test_labels": (truth + unsure) % 3,
        "test_confidence": 1 - unsure.float(),
    }
    adapted = replace(staged.adapted, history=replace(staged.adapted.history, snapshots={8: last}))
    embedded = {"baseline": {"test_labels": truth + 1}}
    chart = curves.behaviour(replace(staged, adapted=adapted, embedded=embedded))[-1]
    assert [series.points[-1] for series, _ in chart.lines] == [(8, 0.25), (8, 0), (8, 1)]


def test_a_thousand_classes_and_a_hundred_thousand_images(outcome_of, tmp_path):
    def noise(seed):
        file = io.BytesIO()
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8), "u1")).save(
            file, "png"
        )
        return file.getvalue()

    source = Domain.of("noise", list(map(noise, range(1000))), [f"c{i:03}" for i in range(1000)])
    outcome, _ = outcome_of(source, Domain.of("new", [noise(1000)]), steps=1)
    test = outcome.feed.inputs.source.select(np.arange(100_000) % 1000)
    truth = torch.from_numpy(test.labels)
    before = Predictions(truth.where(truth != 777, 5), torch.ones(len(truth)))
    after = Predictions(truth.where(truth != 321, 5), before.confidence)
    outcome = replace(outcome, comparisons={"test": evidence.Comparison(test, after, before)})
    outcome.comparisons["target"] = outcome.comparisons["test"]

    listed = tables.by_class(outcome)
    assert [row.name for row in listed.rows[:2]] == ["c321", "c777"]
    assert (len(listed.rows), listed.left_out) == (40, 960)
    names, counts = listed.matrices["baseline"]
    assert counts[names.index("c777")][names.index("c005")] == 100
    write_report(outcome, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
