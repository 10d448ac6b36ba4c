"""Without source images, a model is replaced only where the backbone shows it to err."""

import json
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import one_hot

from da_train.solvers import Align, Problem
from da_train.solvers.witnesses import UNPROVEN, Witnesses, solve_with
from drawing import draw_folder
from evidence.labeller import answer, give, metrics, questions
from solvers.clouds import Clouds

UNEVEN = {"one class": [200, 0, 0, 0, 0], "two of five": [100, 0, 0, 60, 0]}


def solved(clouds, counts, bias, noise, labelled=0):
    """The given model follows each image's place in its cloud, so its scores vary smoothly."""
    rows, labels = clouds.draw("target", counts)
    logits = -torch.cdist(rows, clouds.means["target"]).square() / 4
    logits += noise * torch.randn(logits.shape, generator=clouds.random)
    logits[:, 0] += bias
    problem = replace(clouds.problem(), source=rows[:0], source_labels=labels[:0], target=rows)
    some = slice(None, None, len(rows) // labelled) if labelled else slice(0)
    if labelled:
        problem = replace(problem, shots=rows[some], shot_labels=labels[some])
    solution, _ = solve_with(Align(), problem, Witnesses(None, logits, logits[some]))
    return solution, float((logits.argmax(1) == labels).float().mean())


@pytest.mark.parametrize("counts", UNEVEN.values(), ids=UNEVEN)
def test_a_model_that_suits_an_uneven_target_stands(counts):
    solution, before = solved(clouds := Clouds(noise=0.3), counts, bias=0, noise=0.5)
    assert before > 0.95
    assert UNPROVEN in solution.doubts
    taught, _ = solved(clouds, counts, bias=0, noise=0.5, labelled=2)
    assert UNPROVEN in taught.doubts or clouds.score(taught, counts)[0] > 0.9


def test_a_biased_model_is_overruled():
    solution, before = solved(clouds := Clouds(noise=0.3), 40, bias=8, noise=2)
    assert not solution.doubts
    assert clouds.score(solution)[0] > 0.9 > 0.7 > before


def lesson(right, count, seed, learnt=False):
    """The accuracy of a model that sees what the backbone may not, and of what ships."""
    clouds = Clouds(noise=2.0, seed=seed)
    (rows, labels), (test, truth) = (clouds.draw("target", 40) for _ in range(2))
    logits, on_test = (
        right * one_hot(x) + torch.randn(len(x), 5, generator=clouds.random)
        for x in (labels, truth)
    )
    some = torch.randperm(len(rows), generator=clouds.random)[:count]
    problem = Problem(rows[:0], labels[:0], 5, rows, rows[some], labels[some])
    of_shots = logits[some] * (torch.nan if learnt else 1)
    solution, _ = solve_with(Align(), problem, Witnesses(None, logits, of_shots))
    shipped = on_test if UNPROVEN in solution.doubts else solution.head(test)
    return torch.stack([(x.argmax(1) == truth).float().mean() for x in (on_test, shipped)])


@pytest.mark.parametrize("count", [5, 10, 20, 50])
def test_labels_never_cost_a_good_model_its_accuracy(count):
    before, after = sum(lesson(3.5, count, seed) for seed in range(3)) / 3
    assert after > before - 0.02 > 0.9


def test_labels_replace_a_poor_model_unless_it_has_learnt_them():
    before, after = sum(lesson(0.3, 50, seed) for seed in range(3)) / 3
    assert after > before + 0.1
    before, after = lesson(0.3, 50, seed=0, learnt=True)
    assert after == before


def test_a_run_keeps_such_a_model_and_every_command_takes_it(da, timm_model, tmp_path):
    target, run = draw_folder(tmp_path / "own", 40, seed=4) / "ring", tmp_path / "run"
    status, printed, _ = da("adapt", target, "--from", timm_model, "--out", run)
    assert (status, "may suit these images" in printed) == (0, True)
    assert metrics(run)["handed_over_baseline"]
    assert da("predict", run, target)[1] == da("predict", timm_model, target)[1]
    assert json.loads(da("drift", run, target, "--json")[1])["drifted"] is False
    assert da("distil", run, "--into", "lenet", "--steps", 2, "--out", tmp_path / "small")[0] == 0
    answer(da, "audit", run, "--images", 10)
    assert metrics(run)["audit"]["accuracy"] == 1
    (path, _), *_ = questions(da, "label", run)
    assert give(da, "label", run, [(path, "none of these")])[0] == 0
    assert metrics(run)["handed_over_baseline"]
    assert "model/ holds your model" in answer(da, "label", run, "--images", 12)
    assert da("predict", run, target)[1] == da("predict", timm_model, target)[1]
    assert " labelled images proved no gain" in (run / "report.html").read_text()


def test_labels_add_a_class_to_a_model_that_says_one_thing():
    rows, labels = Clouds(noise=0.3).draw("target", [30, 0, 0, 0, 3])
    problem = Problem(rows[:0], labels[:0], 5, rows, rows[-2:], labels[-2:])
    opinions = torch.tensor([3.0, 0, 0, 0]).expand(len(rows), 4)
    found = solve_with(Align(), problem, Witnesses(None, opinions, opinions[-2:]))[0].head(rows)
    assert found.isfinite().all()
    assert found.argmax(1)[[0, -1]].tolist() == [0, 4]
