"""The field suite: its protocol, its tables, and the figures that the default must keep."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import field_rows as of
from da_data import Domain
from field import PAGES, RECORD, measured
from field_cases import NATURAL, OTHER_SHARES, UNEVEN, cases
from field_data import FIELD, Frozen, Shelf
from field_ours import MISSING
from field_tables import Figures, tables
from tables import update_docs


@pytest.fixture
def numbered():
    """A shelf of 4 classes of 60 images, whose one feature is the image's number."""
    domain = Domain.of("made up", [b""] * 240, list("abcd" * 60))
    frozen = Frozen(domain, torch.arange(240.0)[:, None], None, ())
    return SimpleNamespace(source=lambda _: frozen, target=lambda _: frozen)


def numbers(part):
    return set(part.features[:, 0].int().tolist())


def test_each_image_is_tested_once_and_never_adapted_on_then(numbered):
    for fold, case in enumerate(cases(numbered, FIELD[0])):
        assert numbers(case.test) == set(range(fold, 240, 3))
        assert numbers(case.target) == set(range(240)) - numbers(case.test)


@pytest.mark.parametrize(
    ("kind", "counts"),
    list(zip(OTHER_SHARES, [[4, 9, 19, 40], [0, 0, 40, 40], [0, 0, 0, 40]], strict=True)),
)
def test_uneven_targets_have_their_shares_and_every_class_leads(numbered, kind, counts):
    drawn = list(cases(numbered, FIELD[0], kind))
    for case in drawn:
        assert sorted(case.target.counts.tolist()) == pytest.approx(counts, abs=1)
        assert case.test.counts.tolist() == pytest.approx((case.target.counts / 2).tolist(), abs=1)
    assert torch.stack([case.target.counts for case in drawn]).amax(0).tolist() == [40] * 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_show_the_record(page, tmp_path):
    copy = Path(shutil.copy(page, tmp_path))
    update_docs(tmp_path, "field", tables(Figures.of(RECORD)))
    assert copy.read_text("utf-8") == page.read_text("utf-8")


@pytest.fixture(scope="module")
def measure(real_data):
    shelf = Shelf(real_data, of.DEFAULT_BACKBONE)

    def of_row(label, kind=NATURAL):
        row = next(row for row in of.rows() if (row.label, row.kind) == (label, kind))
        return {name: np.array(values) for name, values in measured(row, shelf).items()}

    return of_row


def slow(test):
    return pytest.mark.slow(pytest.mark.usefixtures("real_backbone")(test))


@slow
def test_the_default_is_accurate_knows_it_and_harms_no_pair(measure):
    default, baseline = measure(of.DEFAULT), measure(of.BASELINE)
    assert default["accuracy"].mean() >= 85
    assert abs(default["confidence"] - default["accuracy"]).mean() <= 10
    assert (default["accuracy"] >= baseline["accuracy"] - 3).all()


@slow
@pytest.mark.parametrize("kind", UNEVEN)
def test_no_kind_of_uneven_target_ends_under_the_baseline(measure, kind):
    default, baseline = (measure(x, kind)["accuracy"].mean() for x in (of.DEFAULT, of.BASELINE))
    assert default >= baseline
    if kind in OTHER_SHARES:
        assert measure(of.SHARES_GIVEN, kind)["accuracy"].mean() >= 84


@slow
def test_fifty_chosen_labels_come_near_all_labels(measure):
    chosen = measure(of.CHOSEN)
    twenty, fifty = (chosen[f"accuracy at {count}"] for count in (20, 50))
    assert twenty.mean() >= 88.5  # Rounding alone moves it by half a point.
    assert fifty.mean() >= max(91.5, measure(of.DRAWN)["accuracy at 100"].mean())
    assert measure(of.MISTAKEN)["accuracy at 50"].mean() > fifty.mean() - 3
    assert abs(chosen["confidence at 50"] - fifty).mean() <= 4


@slow
def test_strangers_and_missing_classes_are_told_apart(measure):
    assert measure(MISSING)[f"auroc of {MISSING}"].mean() >= 85
    aurocs = [x.mean() for name, x in measure(of.STRANGERS).items() if name.startswith("auroc")]
    assert min(aurocs) >= 99
