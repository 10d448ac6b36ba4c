"""The default solver, on clouds whose truth is known."""

from dataclasses import replace

import pytest
import torch

from da_backbones import BACKBONES, DEFAULT_BACKBONE
from da_train import TrainingError
from da_train.solvers import Align, Probe, Problem, to_ask
from solvers.clouds import Clouds

TWO_OF_FIVE = [100, 100, 0, 0, 0]


def align(problem, **constants):
    return Align(Align.Config(**constants)).solve(problem)


def test_a_shift_that_ruins_the_baseline_is_undone():
    clouds = Clouds(shift=2)
    problem = clouds.problem()
    assert clouds.score(Probe().solve(problem))[0] < 0.4
    assert clouds.score(align(problem))[0] > 0.95


def test_the_targets_clusters_correct_classes_that_moved_apart():
    clouds = Clouds(classes=10, drift=0.8)
    problem = clouds.problem()
    means_stay = align(problem, source_images=1e6, shift_penalty=0)
    assert clouds.score(align(problem))[0] > clouds.score(means_stay)[0] + 0.05


def test_absent_classes_are_not_invented(default_entry):
    clouds = Clouds(width=256, noise=1.2)
    problem = clouds.problem(TWO_OF_FIVE)
    preset = BACKBONES[DEFAULT_BACKBONE].presets["method.doubt_below"]
    solution, trusting = (align(problem, doubt_below=below) for below in (preset, 0))
    assert clouds.score(solution, TWO_OF_FIVE)[0] > 0.97
    assert clouds.score(trusting, TWO_OF_FIVE)[0] < 0.85
    assert solution.shares.tolist() == pytest.approx([0.5, 0.5, 0, 0, 0], abs=0.1)


def test_given_shares_settle_what_the_data_cannot():
    clouds, counts = Clouds(width=256, noise=1.2, shift=2), [0, 0, 150, 50, 0]
    problem = clouds.problem(counts)
    solution = align(replace(problem, shares=torch.tensor(counts) / 200))
    assert clouds.score(solution, counts)[0] > 0.93 > 0.85 > clouds.score(align(problem), counts)[0]
    assert not solution.doubts
    assert solution.head(clouds.draw("target")[0]).exp()[:, [0, 1, 4]].max() < 1e-6


def test_doubt_is_said_and_lowers_confidence_only_where_the_readings_differ():
    plain, shifted = Clouds(), Clouds(shift=4)
    sure, unsure = align(plain.problem()), align(shifted.problem())
    assert not sure.doubts
    assert "--shares" in unsure.doubts["shares"]
    assert shifted.score(unsure)[1] < plain.score(sure)[1] - 0.1


@pytest.mark.parametrize("solver", [Align, Probe])
@pytest.mark.parametrize("noise", [0.7, 1.3])
def test_confidence_is_near_accuracy(solver, noise):
    clouds = Clouds(noise=noise)
    accuracy, confidence = clouds.score(solver().solve(clouds.problem()))
    assert confidence == pytest.approx(accuracy, abs=0.1)


def test_names_help_a_tiny_source_and_senseless_names_do_no_harm():
    clouds = Clouds(classes=10, noise=1.1)
    problem = Problem(*clouds.draw("source", 2), 10, clouds.draw("target")[0])
    senseless = Clouds(classes=10, seed=1).names
    without, named, misnamed = (
        clouds.score(align(replace(problem, names=names)))[0]
        for names in (None, clouds.names, senseless)
    )
    assert named > without + 0.05
    assert misnamed > without - 0.03


def test_an_image_alone_is_predicted_as_in_a_batch():
    clouds = Clouds(shift=1)
    head, (rows, _) = align(clouds.problem()).head, clouds.draw("target", 2)
    alone = torch.cat([head(row[None]) for row in rows])
    torch.testing.assert_close(alone, head(rows), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("unlabelled", [True, False])
def test_labelled_target_images_overrule_a_source_that_misleads(unlabelled):
    clouds = Clouds()
    clouds.means["target"] = clouds.means["target"][[1, 0, 2, 3, 4]]
    problem, (shots, labels) = clouds.problem(), clouds.draw("target", 10)
    assert clouds.score(align(problem))[0] < 0.65
    taught = replace(problem, shots=shots, shot_labels=labels)
    assert clouds.score(align(taught if unlabelled else replace(taught, target=None)))[0] > 0.85


def test_a_class_that_only_labelled_target_images_show_is_learnt():
    clouds = Clouds()
    source = clouds.draw("source", [40, 40, 40, 40, 0])
    problem = Problem(*source, 5, clouds.draw("target")[0], *clouds.draw("target", 3))
    assert clouds.score(align(problem), [0, 0, 0, 0, 200])[0] > 0.85


@pytest.mark.parametrize("solver", [Align, Probe])
@pytest.mark.parametrize(
    "change",
    [
        lambda p: replace(p, target=p.target[:1]),
        lambda p: replace(p, target=p.target[:1].repeat(50, 1)),
        lambda p: replace(p, target=None),
        lambda p: replace(p, source=p.source[::40], source_labels=p.source_labels[::40]),
        lambda p: replace(p, source=p.source * 0, target=p.target * 0),
        lambda p: replace(
            p, target=p.source[:1], shots=p.source[:1], shot_labels=torch.tensor([3])
        ),
    ],
    ids=["one image", "copies", "no target", "an image a class", "dead network", "one shot"],
)
def test_scant_data_still_gives_probabilities(solver, change):
    problem = Clouds().problem()
    probabilities = solver().solve(change(problem)).head(problem.target).exp()
    torch.testing.assert_close(probabilities.sum(1), torch.ones(200))


def test_constants_that_cannot_work_are_refused():
    with pytest.raises(TrainingError, match="rounds must be more than zero"):
        Align.Config(rounds=0)


def test_unrelated_images_do_not_pull_the_adaptation():
    clouds = Clouds(width=256, noise=1.2, shift=1)
    problem, (junk, _) = clouds.problem(), Clouds(width=256, seed=1).draw("source", 12)
    mixed = replace(problem, target=torch.cat([problem.target, junk]))
    rows, _ = clouds.draw("target")
    clean, guarded, pulled = (
        solution.head(rows).exp()
        for solution in (align(problem), align(mixed), align(mixed, stray_beyond=1e6))
    )
    assert (guarded - clean).abs().mean() < (pulled - clean).abs().mean() / 3


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_first_few_labels_do_no_harm(count):
    clouds = Clouds(classes=10, noise=1.1, shift=1)
    problem = clouds.problem()
    labels, before = torch.arange(400) // 40, align(problem)
    rows = before.embed(problem.target, "target")
    asked = to_ask(rows, before.head(problem.target).exp(), [], count)
    after = align(replace(problem, shots=problem.target[asked], shot_labels=labels[asked]))
    assert clouds.score(after, 1000)[0] > clouds.score(before, 1000)[0] - 0.015


def test_answers_that_contradict_the_clusters_lower_the_confidence():
    clouds = Clouds()
    problem, (shots, labels) = clouds.problem(), clouds.draw("target", 60)
    slipped = torch.where(torch.arange(300) % 4 == 0, (labels + 1) % 5, labels)
    clean, noisy = (
        clouds.score(align(replace(problem, shots=shots, shot_labels=answers)))[1]
        for answers in (labels, slipped)
    )
    assert clean > 0.95
    assert 0.55 < noisy < 0.8  # At most three answers in four can be foreseen.
