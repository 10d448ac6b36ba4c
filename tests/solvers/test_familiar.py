"""The score of unfamiliar images, on clouds whose truth is known."""

from dataclasses import replace

import pytest
import torch
from sklearn.metrics import roc_auc_score

from da_train.solvers import Problem, fit_familiarity
from solvers.clouds import Clouds


def flagged(familiarity, rows):
    return float((familiarity(rows) >= 0.5).float().mean())


@pytest.mark.parametrize("in_the_target", [0, 50])
def test_junk_is_flagged_even_if_the_target_held_some(in_the_target):
    clouds, (junk, _) = Clouds(shift=2), Clouds(seed=1).draw("source")
    problem = clouds.problem()
    target = torch.cat([problem.target, junk[::4][:in_the_target]])
    familiarity = fit_familiarity(replace(problem, target=target))
    assert flagged(familiarity, junk) > 0.95
    assert flagged(familiarity, clouds.draw("target")[0]) < 0.1


def test_a_class_that_the_source_lacks_scores_higher_until_it_is_named():
    clouds = Clouds(classes=8, width=256, shift=1)
    problem = Problem(*clouds.draw("source", [40] * 6 + [0, 0]), 6, clouds.draw("target")[0])
    shots, answers = clouds.draw("target", [0] * 6 + [5, 5])
    named = replace(problem, num_classes=8, shots=shots, shot_labels=answers)
    rows, labels = clouds.draw("target")
    assert roc_auc_score(labels >= 6, fit_familiarity(problem)(rows)) > 0.95
    assert flagged(fit_familiarity(problem), rows[labels >= 6]) > 0.8
    assert flagged(fit_familiarity(named), rows[labels >= 6]) < 0.2


@pytest.mark.parametrize(
    "change",
    [
        lambda p: replace(p, target=None),
        lambda p: replace(p, target=p.target[:1]),
        lambda p: replace(p, target=p.target[:1].repeat(50, 1)),
        lambda p: replace(p, target=None, shots=p.target[:5], shot_labels=p.source_labels[:5]),
        lambda p: replace(p, target=p.target[:30:10]),
    ],
    ids=["no target", "one image", "copies", "only shots", "three images"],
)
def test_with_a_scant_target_new_images_of_it_stay_familiar(change):
    clouds = Clouds()
    assert flagged(fit_familiarity(change(clouds.problem())), clouds.draw("target")[0]) < 0.1
