import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from da_data import class_key, load_domain
from data.layouts import LAYOUTS, Item, contents
from data.user_files import labels

AWKWARD = ["train", "test tube", "sea lion", "café", "007", "1.5", "a,b", "it's", "猫", "file"]
NAMES = st.sampled_from(AWKWARD) | st.text("abXY12-_", min_size=2, max_size=5).map("k{}".format)


@st.composite
def data_sets(draw):
    classes = draw(st.lists(NAMES, min_size=2, max_size=4, unique_by=class_key))
    rows = [(name, split) for name in classes for split in ("train", "test")]
    rows += draw(st.lists(st.sampled_from(rows), max_size=6))
    return [Item(number, *row) for number, row in enumerate(draw(st.permutations(rows)))]


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(items=data_sets())
def test_every_layout_gives_the_same_images_and_labels(layout, items):
    data = LAYOUTS[layout](Path(tempfile.mkdtemp(dir=".", prefix="data-")).absolute(), items)
    for split in ("train", "test"):
        expected = sorted((x.content, x.label) for x in items if x.split == split)
        domain = load_domain(data, split=split)
        assert sorted(zip(contents(domain), labels(domain), strict=True)) == expected
        unlabelled = load_domain(data, labelled=False, split=split)
        assert sorted(contents(unlabelled)) == [content for content, _ in expected]
