"""Simulated audits of targets whose true labels are known. `pytest -s` prints the figures."""

import numpy as np
import pytest
import torch
from scipy.stats import beta, binomtest

from da_adapt.judge.metrics import paired_difference, points, told_apart
from da_train import audit
from da_train.audit import plan_audit, stratified_mean
from da_train.risk import Checked, fewest_labels, labels_needed, least_trust

AUDITS = 150
CHANCES = {
    "calibrated": lambda confidence: confidence,
    "overconfident": lambda confidence: confidence**3 - 0.1,
    "uninformative": lambda confidence: torch.full_like(confidence, 0.8),
    "sure when wrong": lambda confidence: 1.3 - 0.6 * confidence,
}


def target(kind, images=2000, seed=0):
    """Each image's confidence, whether the model is right, and whether a rival differs."""
    random = np.random.default_rng(seed)
    confidence = torch.from_numpy(0.3 + 0.7 * random.beta(1.5, 0.3, images))
    right = torch.from_numpy(random.random(images)) < CHANCES[kind](confidence)
    return confidence, right.long(), torch.from_numpy(random.random(images)) > confidence


def audits(confidence, differs, labels, count=AUDITS):
    for seed in range(count):
        strata, order = plan_audit(confidence, differs, seed)
        yield order[:labels], strata[order[:labels]], strata.bincount()


def wilson(right, labels):
    return binomtest(right, labels).proportion_ci(method="wilson")


@pytest.mark.parametrize("kind", CHANCES)
def test_the_interval_covers_however_wrong_the_confidence_is(kind):
    confidence, right, differs = target(kind)
    found = [
        stratified_mean(right[at], *rest, (0, 1)) for at, *rest in audits(confidence, differs, 50)
    ]
    truth = float(right.double().mean())
    assert np.mean([one.value for one in found]) == pytest.approx(truth, abs=0.012)
    assert np.mean([one.interval[0] <= truth <= one.interval[1] for one in found]) >= 0.92


def test_a_telling_confidence_narrows_it():
    confidence, _, differs = target("calibrated")
    right = (confidence + 0.1 * torch.randn(2000, generator=torch.manual_seed(0)) > 0.75).long()
    found = (
        stratified_mean(right[at], *x, (0, 1)) for at, *x in audits(confidence, differs, 100, 20)
    )
    uniform = np.diff(wilson(round(100 * float(right.double().mean())), 100))[0]
    assert np.mean([np.diff(one.interval) for one in found]) < 0.85 * uniform


@pytest.mark.parametrize("right", [0, 7, 41, 50])
def test_one_large_stratum_gives_wilsons_interval(right, monkeypatch):
    monkeypatch.setattr(audit, "_CONTINUITY", 0)
    values = (torch.arange(50) < right).long()
    found = stratified_mean(values, torch.zeros(50, dtype=int), torch.tensor([10**8]), (0, 1))
    assert found.interval == pytest.approx(tuple(wilson(right, 50)), abs=0.004)


def test_labelling_every_image_is_exact_for_those_but_not_for_new_ones():
    lead = torch.tensor([1] * 8 + [-1] * 3 + [0])
    found = stratified_mean(lead, torch.zeros(12, dtype=int), torch.tensor([12]), (-1, 0, 1), 88)
    assert (found.value, *found.interval) == pytest.approx([0.05] * 3)
    assert found.new_interval[0] < 0
    assert found.new_interval == pytest.approx(paired_difference(8, 3, 100)[1:], abs=0.02)


def test_a_stratum_without_labels_may_be_anything():
    found = stratified_mean(
        torch.ones(30), torch.zeros(30, dtype=int), torch.tensor([30, 10]), (0, 1)
    )
    assert found.interval == (0.75, 1)


@pytest.mark.parametrize(("wins", "least", "most"), [(0.9, 0.8, 1), (0.5, 0, 0.05)])
def test_the_difference_is_covered_and_found(wins, least, most):
    confidence, _, differs = target("calibrated")
    lead = differs * torch.where((torch.arange(2000) * 0.618 % 1) < wins, 1, -1)
    truth, covered, better = float(lead.double().mean()), [], []
    for at, strata, sizes in audits(confidence, differs, 50, 2 * AUDITS):
        theirs = torch.zeros_like(sizes).index_fill_(0, strata[differs[at]], 1) * sizes
        zeros = int((~differs).sum())
        found = stratified_mean(
            lead[at][differs[at]], strata[differs[at]], theirs, (-1, 0, 1), zeros
        )
        covered.append(found.interval[0] <= truth <= found.interval[1])
        better.append(found.interval[0] > 0)
    assert np.mean(covered) >= 0.92
    assert least <= np.mean(better) <= most


@pytest.mark.parametrize("kind", CHANCES)
@pytest.mark.parametrize("limit", [0.05, 0.1])
def test_new_images_that_pass_stay_under_the_limit(kind, limit):
    confidence, right, differs = target(kind)
    new_confidence, new_right, _ = target(kind, 20_000, seed=1)
    held, passed = [], []
    for at, strata, sizes in audits(confidence, differs, 200):
        checked = Checked(confidence[at], 1 - right[at], (sizes / strata.bincount())[strata])
        passes = new_confidence >= (least_trust(checked, limit) or 2)
        held.append(int((1 - new_right[passes]).sum()) <= limit * int(passes.sum()))
        passed.append(float(passes.double().mean()))
    assert np.mean(held) >= 0.9
    assert np.mean(passed) > 0.4 or kind != "calibrated"


def test_the_fewest_labels_are_clopper_and_pearsons():
    def flawless(count):
        return Checked(torch.linspace(1, 0.5, count), torch.zeros(count), torch.ones(count))

    fewest = fewest_labels(0.05)
    assert beta.ppf(0.9, 1, fewest) <= 0.05 < beta.ppf(0.9, 1, fewest - 1)
    assert least_trust(flawless(fewest), 0.05) == 0.5
    assert least_trust(flawless(fewest - 1), 0.05) is None
    assert fewest < labels_needed(flawless(20), 0.05) < 2 * fewest
    assert labels_needed(flawless(50)._replace(wrong=torch.arange(50) % 3 == 0), 0.05) is None
    assert least_trust(flawless(100)._replace(trust=torch.zeros(100)), 0.05) is None


@pytest.mark.parametrize("count", [30, 600])
@pytest.mark.parametrize("chances", [(0.02, 0.02), (0.2, 0.05), (0.05, 0.4)])
def test_the_test_sets_interval_covers_too(count, chances):
    drawn = np.random.default_rng(0).multinomial(count, [*chances, 1 - sum(chances)], 2000)
    results = [paired_difference(wins, losses, count) for wins, losses, _ in drawn.tolist()]
    assert np.mean([r.low <= chances[0] - chances[1] <= r.high for r in results]) >= 0.93


def test_the_area_under_the_curve_is_scikit_learns():
    from sklearn.metrics import roc_auc_score

    scores = torch.randint(8, (60,), generator=torch.manual_seed(0)) / 8
    expected = roc_auc_score(np.arange(60) >= 40, scores)
    assert told_apart(scores[:40], scores[40:])["auroc"] == pytest.approx(expected)


def test_a_small_bound_does_not_print_as_zero():
    assert [points(x) for x in (0.0002, -0.0314, 0)] == ["+0.02", "-3.1", "+0.0"]
