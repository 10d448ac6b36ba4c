"""The figures that docs/measurements.md rests on."""

from functools import cache
from statistics import mean

import pytest

import own_studies
from audit_field import JUDGING, LIMITS, TEACHING, measured
from field_data import FIELD, Shelf

pytestmark = pytest.mark.slow


@pytest.fixture
def shelves(real_data, real_backbone):
    return cache(lambda backbone: Shelf(real_data, backbone))


def mean_of(rows, key):
    return mean(row[key] for row in rows)


def test_a_model_gains_without_its_source(shelves):
    rows = [own_studies.from_a_model(shelves, pair) for pair in FIELD]
    shot = max(mean_of(rows, f"shot {rate}") for rate in own_studies.SHOT_RATES)
    assert mean_of(rows, "from") >= max(mean_of(rows, "model") + 15, shot + 5)
    assert min(row["from"] - row["model"] for row in rows) >= -3


@pytest.mark.parametrize("setting", own_studies.SETTINGS, ids=str)
def test_a_model_is_not_harmed_on_average(shelves, setting):
    found = own_studies.harm(shelves, setting)
    assert found["from"] > found["model"] - 3


def test_labels_help_a_poor_model_and_spare_a_good_one(shelves):
    for lesson in own_studies.STUDIES["labels"][1]:
        found = own_studies.with_labels(shelves, lesson)
        assert all(found[f"shipped {n}"] > found["model"] - 5 for n in own_studies.LABELS[1:])
        assert lesson.setting.suited or found["shipped 50"] > found["model"] + 5


@pytest.mark.parametrize("task", ["blood_cells", "office31"])
def test_a_second_source_does_no_harm(shelves, task):
    rows = [own_studies.two_sources(shelves, x) for x in own_studies.TRIOS if task in x.folder]
    assert mean_of(rows, "both") >= mean(max(row["first"], row["second"]) for row in rows) - 1
    for one in ("first", "second"):
        assert mean_of(rows, f"{one} and shuffled") > mean_of(rows, one) - 2


def test_drift_is_told_from_chance_and_from_new_shares(shelves):
    rows = [own_studies.drift(shelves, pair) for pair in FIELD]
    assert max(row["target drifted"] for row in rows) <= 5
    assert min(row["other drifted"] for row in rows) >= 95
    assert mean_of(rows, "half shares") >= 90


def test_a_student_stays_near_its_teacher(shelves):
    rows = [own_studies.distilled(shelves, pair) for pair in FIELD]
    assert mean_of(rows, "student") >= mean_of(rows, "teacher") - 5


def test_audits_keep_their_promises(shelves, real_backbone):
    found = measured(shelves(real_backbone.name))
    for row in ((teaching, judging) for teaching in TEACHING for judging in JUDGING):
        assert mean(found[*row, "covered"]) >= 93
        assert min(found[*row, "covered"]) >= 93 - 3.5  # Two standard errors of a pair's audits.
        assert mean(found[*row, "width"]) < mean(found[*row, "wilson"])
        assert all(mean(found[*row, f"held {limit}"]) >= 90 for limit in LIMITS)
