import json
import zipfile
from pathlib import Path

import datasets
import pytest

from da_data import DataError, load_domain
from data.user_files import (
    files,
    images,
    labelled_files,
    labels,
    listed,
    make,
    picture,
    skipped,
    table,
)

PETS = {"a.png": "cat", "b.png": "dog"}


def with_labels(*names, name="d/labels.csv"):
    rows = "".join(f"{number}.png,{label}\n" for number, label in enumerate(names))
    return listed(f"path,label\n{rows}", name)


def test_metadata_gives_the_labels_that_datasets_reads():
    listed("file_name,label\nday0/a.png,cat\nday0/b.png,dog\nday1/c.png,cat\n", "d/metadata.csv")
    make("d/day1/new.png")
    theirs = datasets.load_dataset("imagefolder", data_dir="d", split="train")
    theirs = theirs.cast_column("image", datasets.Image(decode=False))
    domain = load_domain("d")
    assert labelled_files(domain) == {Path(x["image"]["path"]).name: x["label"] for x in theirs}
    assert skipped(domain) == {"new.png": "not in metadata.csv"}
    assert load_domain("d?label=folders").classes == ("day0", "day1")
    assert len(load_domain("d", labelled=False)) == 4


def test_captions_and_our_own_predictions_leave_the_class_folders_alone():
    listed("file_name,text\ncat/a.png,A cat\ndog/b.png,A dog\n", "d/metadata.csv")
    make("d/dog/c.png")
    listed("path,label,confidence\ndog/b.png,cat,0.5\ndog/c.png,dog,0.5\n", "d/out.csv")
    assert labelled_files(load_domain("d")) == PETS | {"c.png": "dog"}


def test_a_table_that_contradicts_the_folders_is_pointed_out():
    listed("path,label\nday0/a.png,cat\nday0/b.png,dog\nday1/c.png,cat\n")
    with pytest.raises(DataError, match=r"d/labels\.csv labels the images of d otherwise"):
        load_domain("d")
    listed("path,label\nday0/a.png,0\nday0/b.png,0\nday1/c.png,1\n")
    assert load_domain("d").classes == ("day0", "day1")


def test_letters_of_either_case_are_separate_classes_and_match_as_spelled():
    source = load_domain(with_labels(*"aAbB"))
    assert labels(source) == [*"aAbB"]
    test = load_domain(with_labels("b", "A", name="d/test.csv")).with_classes(source.classes)
    assert labels(test) == ["b", "A"]
    with pytest.raises(DataError, match="the source lacks: 'A', 'B'"):
        source.with_classes(["a", "b"])


@pytest.mark.parametrize("pair", [("Cat", "cat"), ("007", "7"), ("cat", "cat.")])
def test_names_that_differ_in_case_or_zeros_are_asked_about(pair):
    make(*(f"f/{name}/a.png" for name in (*pair, "dog")))
    for name in (with_labels(*pair, "dog"), "f"):
        with pytest.raises(DataError, match=" / ".join(pair) + ".*alike=merge.*alike=keep"):
            load_domain(name)
        assert load_domain(f"{name}?alike=merge").counts() == {pair[0]: 2, "dog": 1}
        assert load_domain(f"{name}?alike=keep").classes == (*pair, "dog")


def test_declared_classes_are_taken_as_they_stand():
    assert labels(load_domain(table([0, 1], ["Co", "CO"]))) == ["Co", "CO"]


@pytest.mark.parametrize("written", ["7", "7.0", "007"])
def test_a_number_is_one_class_however_it_is_padded(written):
    make("s/00007/a.png", "s/00010/b.png")
    test = load_domain(with_labels(written, "10")).with_classes(load_domain("s").classes)
    assert labels(test) == ["00007", "00010"]


@pytest.mark.parametrize("again", ["a.png", "./a.png"])
def test_a_file_with_two_labels_is_named_with_both_lines(again):
    with pytest.raises(DataError, match=r"a\.png two labels: 'cat' in line 2 and 'fox' in line 4"):
        load_domain(listed(f"path,label\na.png,cat\nb.png,dog\n{again},fox\n"))
    domain = load_domain(listed(f"path,label\na.png,cat\nb.png,dog\n{again},cat\n"))
    assert (len(domain), domain.skipped) == (2, (("d/labels.csv, line 4", "repeats line 2"),))


@pytest.mark.parametrize("none", ["-1", "-1.0", "NaN", "NA", "#N/A", "unlabeled"])
def test_minus_one_and_its_kin_are_no_label(none):
    spaced = listed(f"0.png 0\n1.png 1\n2.png {none}\n", "d/list.txt")
    table(["0", "1", none]).to_parquet("d.parquet")
    for name in (with_labels("0", "1", none), spaced, "d.parquet"):
        domain = load_domain(name)
        assert (domain.classes, [x.reason for x in domain.skipped]) == (
            ("0", "1"),
            ["has no label"],
        )
        assert len(load_domain(name, labelled=False)) == 3


@pytest.mark.parametrize("names", [["-1", "1"], ["-2", "-1", "0"], ["EU", "NA"]])
def test_they_are_classes_among_their_like(names):
    assert labels(load_domain(with_labels(*names))) == names


@pytest.mark.parametrize("options", ["", "?image=id&label=breed"])
def test_ids_without_a_suffix_are_found_in_the_folders_nearby(options):
    make("d/train/a.png", "d/train/part 2/1.2.3.JPG", "d/test/z.png")
    domain = load_domain(listed("id,breed\na,cat\n1.2.3,dog\ngone,fox\n") + options)
    assert labelled_files(domain) == {"a.png": "cat", "1.2.3.JPG": "dog"}
    assert domain.skipped == (("d/labels.csv, line 4", "names no image"),)


def test_a_name_in_two_folders_is_settled_by_the_tables_name_or_the_user():
    make(*(f"d/{split}/{number}.png" for split in ("train", "test") for number in (1, 2)))
    text = "id,label\n1,cat\n2,dog\n"
    with pytest.raises(DataError, match=r"line 2 could mean .*test/1\.png or .*train/1.*folder="):
        load_domain(listed(text))
    for name in (listed(text, "d/train_labels.csv"), "d/labels.csv?folder=train"):
        assert images(load_domain(name)) == [str(Path(f"d/train/{n}.png").absolute()) for n in "12"]


def test_a_missing_file_is_not_replaced_by_its_namesake():
    make("d/cat/1.png", "d/dog/1.png", "d/dog/2.png")
    rows = "".join(f"/old/{p}.png,{p[:3]}\n" for p in ("cat/1", "cat/2", "dog/1", "dog/2"))
    Path("d/labels.csv").write_text(f"path,label\n{rows}")
    assert [Path(x).exists() for x in images(load_domain("d/labels.csv"))] == [1, 0, 1, 1]


def test_ids_that_lead_nowhere_get_the_words_to_type():
    with pytest.raises(DataError, match=r"no image is called 'a'.*\?image=COLUMN.*\?folder="):
        load_domain(listed("id,breed\na,cat\n"))


def test_one_hot_rows_give_their_heading_or_no_label():
    text = "image,cat,dog,UNK\na.png,1.0,0.0,0.0\nb.png,0.0,1.0,0.0\nc.png,0,0,0\nTotal,1,1,0\n"
    domain = load_domain(listed(text))
    assert (labelled_files(domain), domain.classes) == (PETS, ("cat", "dog"))
    assert skipped(domain)["c.png"] == "has no label"


def test_a_class_may_be_called_like_a_label_column():
    domain = load_domain(listed("file,bow,arrow,target\na.png,1,0,0\nb.png,0,0,1\n"))
    assert labels(domain) == ["bow", "target"]


def test_two_ones_in_a_row_are_named():
    with pytest.raises(DataError, match="line 3 marks both 'cat' and 'dog'"):
        load_domain(listed("filename, cat, dog\na.png, 1, 0\nb.png, 1, 1\n"))


def test_a_stray_value_among_the_ones_is_named():
    text = "file,cat,dog\na.png,1,0\nb.png,0,1.00E+00\nc.png,0,1\nd.png,?,0\n"
    with pytest.raises(DataError, match=r"line 5: '\?' in column 'cat' is neither 0 nor 1"):
        load_domain(listed(text))


@pytest.mark.parametrize("thousand", ['"1,000"', "1.000", "1 000"])
def test_a_thousand_is_not_one(thousand):
    assert labels(load_domain(with_labels("1", thousand))) == ["1", "1000"]


def test_flags_beside_a_label_are_not_classes():
    with pytest.raises(DataError, match="no label column"):
        load_domain(listed("path,pet,blurred,flash\na.png,cat,0,1\nb.png,dog,0,0\n"))


@pytest.mark.parametrize(
    "text",
    [
        "a.png\tcat\t640\t480\nb.png\tdog\t64\t48\n",
        "a.png,cat,640\nb.png,dog,64\n",
        "0\tcat\ta.png\n1\tdog\tb.png\n",
        "width\tfile\tclass\n640\ta.png\tcat\n64\tb.png\tdog\n",
        "a.png cat\t640\nb.png dog\t64\n",
        "# Two pets\na cat\nb dog\n",
    ],
)
def test_further_columns_are_no_part_of_the_label(text):
    make("d/a.png", "d/b.png")
    assert labelled_files(load_domain(listed(text, "d/list.txt"))) == PETS


def test_spaces_part_columns_of_numbers_but_not_names():
    def read(*rests):
        lines = "".join(f"{number}.png {rest}\n" for number, rest in enumerate(rests))
        return labels(load_domain(listed(lines, "d/list.txt")))

    assert read("3 640 480", "4 64 48") == ["3", "4"]
    assert read("0 1 0", "1 0 0") == ["1", "0"]
    assert read("Boeing 737", "Airbus 320", "Boeing 747")[::2] == ["Boeing 737", "Boeing 747"]
    with pytest.raises(DataError, match=r"'cat 0\.1' one label, or several columns"):
        read("cat 0.1", "cat 0.2", "dog 0.3", "dog 0.4")


@pytest.mark.parametrize(
    "title", ["File,survey of May", "File,", "Image,Class list,v2", "File;1", "File,photos.png"]
)
@pytest.mark.parametrize("header", ["path,label", "Foto,Art"])
def test_a_title_is_not_the_header(title, header):
    domain = load_domain(listed(f"{title}\n\n{header}\na.png,cat\nb.png,dog\n"))
    assert labelled_files(domain) == PETS


def test_a_header_that_comes_again_loses_no_row():
    domain = load_domain(listed("path,label\na.png,cat\npath,label\nb.png,dog\n"))
    assert labelled_files(domain) == PETS


def export(*choices):
    make("d/images/a.png", "d/images/b (1).png", "d/images/c.png")
    names = ("0a1b2c3d-a.png", "4e5f6a7b-b_1.png", "8c9d0e1f-c.png", "0a1b2c3d-a.png")
    tasks = [
        {"image": f"/data/upload/1/{name}"} | ({"choice": choice} if choice else {})
        for name, choice in zip(names, choices, strict=False)
    ]
    Path("d/export.json").write_text(json.dumps(tasks, indent=1))
    return "d/export.json"


def test_label_studios_uploads_are_found_and_open_tasks_have_no_label():
    domain = load_domain(export("cat", {"choices": ["dog"]}, None, "cat"))
    assert labelled_files(domain) == {"a.png": "cat", "b (1).png": "dog"}
    assert skipped(domain)["c.png"] == "has no label"


def test_annotators_who_disagree_or_choose_twice_are_named():
    with pytest.raises(DataError, match="'cat' in item 1 and 'fox' in item 4"):
        load_domain(export("cat", "dog", "dog", "fox"))
    with pytest.raises(DataError, match="item 2 holds cat, dog; an image takes one label"):
        load_domain(export("cat", {"choices": ["cat", "dog"]}))


@pytest.mark.parametrize(
    "content", [PETS, {"labels": list(PETS.items())}, {k: {"class": v} for k, v in PETS.items()}]
)
def test_other_plain_json(content):
    make("d/a.png", "d/b.png")
    Path("d/labels.json").write_text(json.dumps(content))
    assert labelled_files(load_domain("d/labels.json")) == PETS


@pytest.mark.parametrize(
    ("text", "cause"),
    [('[\n{"path": }]', "line 2: not JSON"), ("7", "does not list"), ('{"a": 1}', "does not list")],
)
def test_other_json_is_refused(text, cause):
    Path("labels.json").write_text(text)
    with pytest.raises(DataError, match=cause):
        load_domain("labels.json")


def test_an_image_in_a_data_set_may_lie_in_an_archive():
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("a.png", picture(0))
    image = {"bytes": None, "path": f"zip://a.png::{Path('all.zip').absolute()}"}
    domain = load_domain(datasets.Dataset.from_dict({"image": [image]}), labelled=False)
    assert images(domain) == [picture(0)]


def test_a_list_without_labels_can_take_them_from_its_folders():
    with pytest.raises(DataError, match="label=folders"):
        load_domain(listed("cat/a.png\ndog/b.png\n", "d/list.txt"))
    domain = load_domain("d/list.txt?label=folders")
    assert (files(domain), labels(domain)) == (list(PETS), list(PETS.values()))
