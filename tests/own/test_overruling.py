"""Without source images, a model is replaced only where the backbone shows it to err."""

import json
from dataclasses import replace

import pytest
import torch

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
    if labelled:
        some = slice(None, None, len(rows) // labelled)
        problem = replace(problem, shots=rows[some], shot_labels=labels[some])
    solution, _ = solve_with(Align(), problem, Witnesses(opinions=logits))
    return solution, float((logits.argmax(1) == labels).float().mean())


@pytest.mark.parametrize("counts", UNEVEN.values(), ids=UNEVEN)
def test_a_model_that_suits_an_uneven_target_stands(counts):
    solution, before = solved(clouds := Clouds(noise=0.3), counts, bias=0, noise=0.5)
    assert before > 0.95
    assert UNPROVEN in solution.doubts
    taught, _ = solved(clouds, counts, bias=0, noise=0.5, labelled=2)
    assert clouds.score(taught, counts)[0] > 0.9


def test_a_biased_model_is_overruled():
    solution, before = solved(clouds := Clouds(noise=0.3), 40, bias=8, noise=2)
    assert not solution.doubts
    assert clouds.score(solution)[0] > 0.9 > 0.7 > before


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
    answer(da, "label", run, "--images", 3)
    assert da("predict", run, target)[1].count(",ring,") >= 36


def test_labels_add_a_class_to_a_model_that_says_one_thing():
    rows, labels = Clouds(noise=0.3).draw("target", [30, 0, 0, 0, 3])
    problem = Problem(rows[:0], labels[:0], 5, rows, rows[-2:], labels[-2:])
    opinions = torch.tensor([3.0, 0, 0, 0]).expand(len(rows), 4)
    found = solve_with(Align(), problem, Witnesses(opinions=opinions))[0].head(rows)
    assert found.isfinite().all()
    assert found.argmax(1)[[0, -1]].tolist() == [0, 4]
