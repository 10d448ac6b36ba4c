import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from da_adapt import Run, adapt
from da_adapt.labelling.refit import Learner, best_learner
from da_adapt.run.saved import SavedRun
from da_data import Domain, fingerprinted, load_domain
from data.user_files import encoded
from drawing import CLASSES, draw_folder
from evidence.labeller import answer, give, metrics, questions, truth, typed


def accuracy(da, model, data="new"):
    return json.loads(da("evaluate", model, data, "--json")[1])["accuracy"]


def noise(folder, count):
    folder.mkdir(parents=True)
    for n in range(count):
        coarse = np.random.default_rng(n).integers(0, 256, (7, 7), np.uint8)
        Image.fromarray(coarse).resize((28, 28)).save(folder / f"{n}.png")


def test_labels_teach_what_adaptation_cannot_know(da, muddled):
    assert accuracy(da, muddled) < 0.5
    first = questions(da, "label", muddled, "--images", 12)
    give(da, "label", muddled, first)
    second = questions(da, "label", muddled)
    assert (len(set(first)), len(set(second) - set(first))) == (12, 20)
    printed = give(da, "label", muddled, second)[1]
    assert accuracy(da, muddled) > 0.9
    assert "learnt from 32 labels" in printed
    assert typed(printed.splitlines()[-1]) == ["audit", str(muddled)]

    found = metrics(muddled)
    assert [row["name"] for row in found["candidates"]] == ["probe", "auto", "auto+12", "auto+32"]
    assert found["selection"]["shipped"] == "auto+32"
    assert [one["labels"] for one in found["teaching"]["rounds"]] == [12, 32]
    Run(muddled, found).candidate("auto").save_pretrained("earlier")
    assert accuracy(da, "earlier") < 0.5
    assert "32 labels of yours" in (muddled / "report.html").read_text()
    give(da, "label", muddled, second)  # The same file again changes nothing.
    assert metrics(muddled) == found


def test_a_small_network_is_trained_again_even_on_data_from_memory(da, shapes, tmp_path):
    """The target's bars are upright, which the source never shows."""

    def upright(folder):
        domain = load_domain(shapes / folder)
        turned = [Image.open(path).rotate(90) for path in domain.store]
        return Domain.of("new", [*map(encoded, turned)], [domain.classes[x] for x in domain.labels])

    target, quick = (
        fingerprinted(upright("target")),
        {"backbone": "lenet", "steps": 150, "settings": {"shots_weight": 3}},
    )
    run = adapt(shapes / "source", target, tmp_path / "run", test=upright("test"), **quick).path
    labels = {
        x.hex(): target.classes[y] for x, y in zip(target.digests, target.labels, strict=True)
    }
    before = metrics(run)
    for _ in range(2):
        asked = questions(da, "label", run, "--images", 6)
        assert (
            give(da, "label", run, [(path, labels[Path(path).stem]) for path, _ in asked])[0] == 0
        )
    after = metrics(run)
    assert before["accuracy"] < 0.7 < 0.8 < after["accuracy"]
    assert (after["selection"]["shipped"], after["settings"]) == ("auto+12", before["settings"])
    assert after["log"][-1]["shots"] >= 0


def test_without_its_data_a_small_network_gets_a_new_last_layer(da, run_of, shapes, tmp_path):
    source = shutil.copytree(shapes / "source", tmp_path / "source")
    run = run_of(source, shapes / "target", steps=30)
    next(source.glob("*/*")).unlink()
    assert "Only the last layer was refitted" in answer(da, "label", run)
    assert accuracy(da, run, shapes / "test") > 0.8


def test_labels_that_teach_never_judge(da, muddled):
    judging = questions(da, "audit", muddled, "--images", 60)
    give(da, "audit", muddled, judging)
    assert metrics(muddled)["audit"]["accuracy"] < 0.5
    teaching = questions(da, "label", muddled, "--images", 30)
    give(da, "label", muddled, teaching)
    audit = metrics(muddled)["audit"]  # The same labels now judge the new model.
    assert (audit["model"], audit["labels"], audit["images"]) == ("auto+30", 60, 150)
    assert audit["accuracy"] > 0.85
    rest = questions(da, "audit", muddled, "--images", 180)
    assert len({*judging, *teaching, *rest}) == 180 == len(judging + teaching + rest)
    assert "they taught the model" in give(da, "audit", muddled, teaching)[2]
    assert "no longer judge it" in give(da, "label", muddled, judging[:5])[1]
    assert metrics(muddled)["audit"]["labels"] == 55


def test_test_images_that_taught_are_left_out(da, shapes, tmp_path):
    data = shapes / "source", shapes / "target", tmp_path / "run"
    run = adapt(*data, test=shapes / "target", backbone="siglip2", quiet=True).path
    assert "10 test images are among those labelled" in answer(da, "label", run, "--images", 10)
    assert metrics(run)["n"] == 35


def test_a_labeller_names_a_new_class_and_the_model_learns_it(da, shapes, tmp_path):
    source = shutil.copytree(shapes / "source", tmp_path / "source", ignore=lambda *_: ["ring"])
    run = adapt(source, shapes / "target", tmp_path / "run", backbone="siglip2", quiet=True).path
    assert "New class 'ring'" in answer(da, "label", run)
    found = json.loads(da("evaluate", run, shapes / "test", "--json")[1])
    assert min(found["per_class"][name] for name in CLASSES) > 0.8
    assert metrics(run)["teaching"]["new_classes"] == ["ring"]
    assert "which added ring" in (run / "report.html").read_text()
    answer(da, "audit", run, "--images", 15)
    assert metrics(run)["audit"]["accuracy"] > 0.8


def test_a_slip_that_made_a_class_is_pointed_out_and_can_be_corrected(da, shapes, tmp_path):
    data = shapes / "source", shapes / "target", tmp_path / "run"
    run = adapt(*data, backbone="siglip2", quiet=True).path
    (first, label), *rest = questions(da, "label", run, "--images", 6)
    assert f"If you meant {label!r}" in give(da, "label", run, [(first, f"{label}s"), *rest])[1]
    give(da, "label", run, [(first, label.upper())])
    assert Run(run, metrics(run)).model.classes == CLASSES


def test_images_of_no_class_are_kept_from_the_refit(muddled):
    run, labels = SavedRun.load(muddled), truth(muddled)
    learner, answers = Learner(run, run.candidates["auto"]), dict(list(labels.items())[:20])
    answers |= dict.fromkeys(list(labels)[20:30], "none of these")
    before = learner.refit(answers).solution.head.state_dict()
    learner.base.embeddings["target"][20:30] = 50
    after = learner.refit(answers).solution.head.state_dict()
    assert all(before[key].equal(after[key]) for key in before)


def test_labels_can_show_another_encoder_to_be_better(run_of, shapes):
    run = SavedRun.load(run_of(shapes / "source", shapes / "target", steps=20))
    labels = dict(list(truth(run.path).items())[:30])
    own = Learner(run, run.candidates["dann"])
    assert best_learner(own, labels) is own
    own.base.embeddings["target"].copy_(own.base.embeddings["target"].roll(1, 0))
    assert best_learner(own, labels).base.name == "source-only"


def test_a_test_set_may_hold_other_and_junk_is_unfamiliar(da, shapes, tmp_path):
    test = shutil.copytree(shapes / "test", tmp_path / "test")
    noise(test / "Other", 10)
    data = shapes / "source", draw_folder(tmp_path / "target", 40, seed=7, shifted=True)
    run = adapt(*data, tmp_path / "run", test=test, backbone="siglip2", quiet=True)
    evaluated = json.loads(da("evaluate", run.path, test, "--json")[1])
    assert (run.metrics["n"], run.metrics["other"]["n"]) == (27, 10)
    assert evaluated["other"] == pytest.approx(run.metrics["other"])
    assert evaluated["other"]["auroc"] > 0.95
    answer(da, "audit", run.path, "--images", 80)
    rows = list(csv.DictReader(io.StringIO(da("predict", run.path, test, "--max-error", "10%")[1])))
    junk = [row for row in rows if Path(row["path"]).parent.name == "Other"]
    assert all(float(row["unfamiliar"]) > 0.5 and row["review"] == "true" for row in junk)
    assert any(row["review"] == "false" for row in rows)


def test_a_run_without_a_target_has_nothing_to_label(da, run_of, shapes):
    run = run_of(shapes / "source", labeled_target=shapes / "shots", method="dsne", steps=1)
    assert all("without a TARGET" in da(command, run)[2] for command in ("label", "audit"))
