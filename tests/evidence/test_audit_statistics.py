"""Simulated audits of targets whose true labels are known. `pytest -s` prints the figures."""

from itertools import product

import numpy as np
import pytest

from da_adapt.judge.interval import Population, Tally, accuracy_difference
from da_adapt.judge.metrics import paired_difference, points

AUDITS = 2000


def simulate(images, disagreements, wins, both_wrong, labels=50):
    """The shares of audits that cover the truth, and that answer "better"."""
    random = np.random.default_rng(0)
    won, neither = round(wins * disagreements), round(both_wrong * disagreements)
    kinds = np.array([won, disagreements - won - neither, neither])
    truth, compared = (kinds[0] - kinds[1]) / images, min(images, 10_000)
    # A run compares a sample of a large target, and the audit samples that sample.
    audits = AUDITS if compared == images else AUDITS // 4
    samples = random.multivariate_hypergeometric([*kinds, images - disagreements], compared, audits)
    known, covered, better = {}, 0, 0
    for found in samples[:, :3]:
        tally = Tally(*random.multivariate_hypergeometric(found, min(labels, found.sum())).tolist())
        audit = tally, Population(images, compared, int(found.sum()))
        result = known[audit] = known.get(audit) or accuracy_difference(*audit)
        covered += result.low - 1e-12 <= truth <= result.high + 1e-12
        better += result.answer == "better"
    return covered / audits, better / audits


def test_the_interval_covers_the_true_difference():
    targets = [(200, 60), (2000, 200), (10_000, 3000), (100_000, 2000)]
    coverage = {
        (target, share, neither): simulate(*target, share * (1 - neither), neither)[0]
        for target, share, neither in product(targets, (0.1, 0.5, 0.75, 0.98), (0, 0.3, 0.8))
    }
    values = list(coverage.values())
    print(f"\ncoverage of {len(values)}: least {min(values):.1%}, mean {np.mean(values):.1%}")
    assert {case: share for case, share in coverage.items() if share < 0.93} == {}


@pytest.mark.parametrize("labels", [10, 200])
def test_it_covers_with_other_numbers_of_labels(labels):
    assert simulate(5000, 500, 0.6, 0.2, labels)[0] >= 0.93


@pytest.mark.parametrize(
    ("wins", "both_wrong", "least", "most"),
    [
        (0.75, 0, 0.8, 1),
        (0.75, 0.1, 0.8, 1),
        (0.75, 0.2, 0.8, 1),
        (0.6, 0.2, 0.8, 1),  # Three quarters of those that either model gets right.
        (0.45, 0.4, 0.7, 1),  # The same, though only 30 labels now tell the models apart.
        (0.5, 0, 0, 0.035),
        (0.35, 0.3, 0, 0.035),
    ],
)
def test_how_often_the_answer_is_better(wins, both_wrong, least, most):
    better = simulate(10_000, 1000, wins, both_wrong)[1]
    print(f"\nwins {wins:.0%}, both wrong {both_wrong:.0%}: better in {better:.1%}")
    assert least <= better <= most


def test_labelling_every_disagreement_is_exact():
    result = accuracy_difference(Tally(7, 2, 1), Population(100, 100, 10))
    assert result == pytest.approx((0.05, 0.05, 0.05))


def test_images_that_could_not_be_told_may_favour_neither_model():
    population = Population(10_000, 10_000, 1000)
    told = accuracy_difference(Tally(20, 5, 0), population)
    half_untold = accuracy_difference(Tally(20, 5, 0, unsure=25), population)
    assert half_untold.low < 0.1 * 15 / 50 < half_untold.high == told.high
    assert half_untold.low < told.low


@pytest.mark.parametrize("count", [30, 600])
@pytest.mark.parametrize("chances", [(0.02, 0.02), (0.2, 0.05), (0.05, 0.4)])
def test_the_test_sets_interval_covers_too(count, chances):
    drawn = np.random.default_rng(0).multinomial(count, [*chances, 1 - sum(chances)], AUDITS)
    results = [paired_difference(wins, losses, count) for wins, losses, _ in drawn.tolist()]
    assert np.mean([r.low <= chances[0] - chances[1] <= r.high for r in results]) >= 0.93


def test_a_small_bound_does_not_print_as_zero():
    assert [points(x) for x in (0.0002, -0.0314, 0)] == ["+0.02", "-3.1", "+0.0"]
