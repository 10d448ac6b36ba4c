import re
from pathlib import Path

import pytest

from da_data import DataError, load_domain
from data.user_files import files, labelled_files, listed, make, skipped, table

SPLITS = "path,label,split\na.png,cat,train\nb.png,dog,Train.\nc.png,cat,test\nd.png,dog,valid\n"


def typed(error, option):
    """The words that a message gives, for the first option that starts so."""
    return re.search(rf'"([^"]*[?&]{option}[^"]*)"', str(error.value))[1]


@pytest.mark.parametrize(
    ("options", "usual", "expected"),
    [
        ("", "train", "ab"),
        ("", "test", "c"),
        ("?split=test", "train", "c"),
        ("?split=validation", "train", "d"),
        ("?split=train+val", "test", "abd"),
        ("?split=all", "train", "abcd"),
    ],
)
def test_a_split_column_keeps_test_rows_from_training(options, usual, expected):
    for labelled in (True, False):
        domain = load_domain(listed(SPLITS) + options, labelled=labelled, split=usual)
        assert files(domain) == [f"{letter}.png" for letter in expected]


@pytest.mark.parametrize(
    ("heading", "training", "other", "split"),
    [
        ("Usage", "Training", "PrivateTest", "test"),
        ("data set", "train", "valid", "val"),
        ("is_valid", "False", "True", "valid"),
        ("is_train", "1", "0", "test"),
    ],
)
def test_a_split_column_is_told_by_its_values(heading, training, other, split):
    name = listed(f"path,label,{heading}\na.png,cat,{training}\nb.png,dog,{other}\n")
    assert files(load_domain(name)) == ["a.png"]
    assert files(load_domain(name, split=split)) == ["b.png"]


def test_test_rows_need_no_labels_and_a_row_in_no_split_is_named():
    domain = load_domain(listed("path,label,split\na.png,cat,train\nb.png,,test\nc.png,dog,\n"))
    assert labelled_files(domain) == {"a.png": "cat"}
    assert domain.skipped == (("d/labels.csv, line 4", "is in no split"),)


@pytest.mark.parametrize(
    ("values", "usual"), [(("0", "1"), "train"), (("public_test", "private_test"), "test")]
)
def test_splits_that_leave_a_doubt_get_words_that_work(values, usual):
    name = listed("path,label,split\na.png,cat,{}\nb.png,dog,{}\n".format(*values))
    with pytest.raises(DataError, match=f"holds the splits {', '.join(values)}") as error:
        load_domain(name, split=usual)
    assert files(load_domain(typed(error, "split"))) == ["a.png"]


def test_a_domain_column_is_chosen_from_or_read_whole():
    name = listed("path,label,domain\na.png,cat,old\nb.png,dog,new\nc.png,cat,new\n")
    assert files(load_domain(f"{name}?domain=new")) == ["b.png", "c.png"]
    assert len(load_domain(name)) == 3
    with pytest.raises(DataError, match="no domain 'newer' in 'new', 'old'"):
        load_domain(f"{name}?domain=newer")


def test_the_folders_in_a_tables_paths_are_splits_only_on_request():
    name = listed("path,label\ntrain/a.png,cat\ntest/b.png,dog\n")
    assert files(load_domain(name)) == ["a.png", "b.png"]
    assert files(load_domain(f"{name}?split=test")) == ["b.png"]


@pytest.mark.parametrize(
    "names",
    [
        ("Training", "Testing"),
        ("training_set", "test_set", "single_prediction"),
        ("TrainImages", "TestImages"),
        ("train2017", "test2017", "val2017"),
        ("training", "evaluation", "validation"),
        ("TRAIN", "TEST", "TEST_SIMPLE"),
        ("Training", "Test", "papers", "samples", "test-multiple_fruits"),
        ("asl_alphabet_train", "asl_alphabet_test"),
    ],
    ids=lambda names: names[0],
)
def test_split_folders_under_their_usual_names(names):
    make(*(f"d/{name}/{c}/{n}{c}.png" for n, name in enumerate(names) for c in ("cat", "dog")))
    for number, split in enumerate(("train", "test")):
        found = labelled_files(load_domain("d", split=split))
        assert found == {f"{number}cat.png": "cat", f"{number}dog.png": "dog"}


@pytest.mark.parametrize(
    "names", [("train", "test_tube"), ("bullet_train", "test_tube"), ("train", "bus", "car")]
)
def test_classes_that_sound_like_splits_stay_classes(names):
    make(*(f"d/{name}/a.png" for name in names))
    assert load_domain("d").classes == tuple(sorted(names))


def test_an_image_beside_the_split_folders_is_named():
    make("d/train/a.png", "d/test/b.png", "d/cover.png")
    domain = load_domain("d", labelled=False)
    assert (files(domain), skipped(domain)) == (["a.png"], {"cover.png": "not in a split's folder"})


@pytest.mark.parametrize("wrapper", ["", "images/"])
def test_domains_above_classes_are_never_taken_for_classes(wrapper):
    make(*(f"d/{x}/{wrapper}{c}/{x}-{c}.png" for x in ("art", "photo") for c in ("cat", "dog")))
    with pytest.raises(DataError, match="'art', 'photo', and in them the same subfolders") as error:
        load_domain("d")
    assert load_domain(typed(error, "label=subfolders")).counts() == {"cat": 2, "dog": 2}
    assert load_domain(typed(error, "label=folders")).counts() == {"art": 2, "photo": 2}
    assert files(load_domain(typed(error, "domain"))) == ["art-cat.png", "art-dog.png"]
    assert len(load_domain("d", labelled=False)) == 4


@pytest.mark.parametrize("pattern", ["{c}/{date}", "{date}/{c}", "{c}/images/{c}{date}"])
def test_dates_and_a_classs_own_subfolders_leave_no_doubt(pattern):
    places = (pattern.format(c=c, date=d) for c in ("cat", "dog") for d in ("2024-01", "2024-02"))
    make(*(f"d/{place}/a.png" for place in places))
    assert load_domain("d").counts() == {"cat": 2, "dog": 2}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("data", ["f", "d/labels.csv", "d/list.txt", "t.parquet", "p", "m"])
@pytest.mark.parametrize(
    "option",
    ["split=test", "domain=x", "image=x", "label=x", "config=x", "revision=x", "folder=x"],
)
def test_no_option_is_ignored(data, option, labelled):
    make("f/cat/a.png", "f/dog/b.png")
    listed("path,label\na.png,cat\n")
    listed("a.png cat\n", "d/list.txt")
    listed("file_name,label\na.png,cat\n", "m/metadata.csv")
    if data in ("t.parquet", "p"):
        Path("p").mkdir()
        table(["cat"]).to_parquet(data if "." in data else "p/all.parquet")
    assert len(load_domain(data, labelled=labelled))
    with pytest.raises(DataError, match=rf"{option}|no x column|no folder"):
        load_domain(f"{data}?{option}", labelled=labelled)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("?split=", "give split one value"),
        ("?split=a&split=b", "give split one value"),
        ("?split=test?label=x", "join several options with &"),
        ("?alike=yes", "alike=keep or alike=merge"),
        ("?range=4095", r"range=0\.\.4095"),
        ("?range=9..1", r"range=0\.\.4095"),
    ],
)
def test_a_mistyped_option_is_named(options, cause):
    with pytest.raises(DataError, match=cause):
        load_domain(listed(SPLITS) + options)


def test_data_may_be_asked_for_the_split_that_it_is():
    make("f/test/cat/a.png", "f/test/dog/b.png")
    for name in ("f", "f/test", listed("path,label\na.png,cat\nb.png,dog\n", "d/test.csv")):
        assert len(load_domain(f"{name}?split=test")) == 2
        with pytest.raises(DataError, match="leave out split=train"):
            load_domain(f"{name}?split=train")
