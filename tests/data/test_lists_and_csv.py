import unicodedata
from pathlib import Path

import pytest

from da_data import DataError, load_domain
from data.user_files import images, labelled_files, labels, make, picture

EXPECTED = {"a 1.jpg": "café", "b.png": "sea lion"}


def load(text, name="d/list.csv", options="", encoding="utf-8", **arguments):
    make("d/x/a 1.jpg", "d/x/b.png")
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return load_domain(name + options, **arguments)


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nx/a 1.jpg,café\nx/b.png,sea lion",
        "\ufeffpath;label\r\nx\\a 1.jpg;café\r\nx\\b.png;sea lion\r\n",
        "CLASS\tFile Name\rcafé\tx/a 1.jpg\rsea lion\tx/b.png\r",
        'sep=;\n"Path";"Label"\n"x/a 1.jpg";"café"\n"x/b.png";"sea lion"\n',
        "Survey, May\n,,\npath,label,\n\nx/a 1.jpg,café,\n,,\nx/b.png,sea lion,\n,,\n",
        ' path , label , note\n x/a 1.jpg , café , "one,\ntwo"\n x/b.png , sea lion\n',
    ],
    ids=["plain", "windows", "tabs", "quoted", "title and gaps", "padded"],
)
def test_csv_as_spreadsheets_save_it(text):
    domain = load(text)
    assert labelled_files(domain) == EXPECTED
    assert all(Path(path).is_file() for path in images(domain))
    assert not domain.skipped


@pytest.mark.parametrize(
    "text",
    [
        "x/a 1.jpg café\nx/b.png sea lion\n",
        "\ufeffx\\a 1.jpg\tcafé\r\n\r\nx\\b.png\tsea lion\r\n",
        '"x/a 1.jpg","café"\n"x/b.png","sea lion"',
    ],
)
def test_lists_as_windows_saves_them(text):
    domain = load(text, "d/list.txt")
    assert labelled_files(domain) == EXPECTED
    assert all(Path(path).is_file() for path in images(domain))


def test_a_row_of_totals_is_named_and_makes_no_class():
    domain = load("path,label\nx/a 1.jpg,0\nx/b.png,1\nTotal,14\n")
    assert domain.classes == ("0", "1")
    assert domain.skipped == (("d/list.csv, line 4", "names no image"),)


@pytest.mark.parametrize(
    ("written", "read"),
    [(["1.0", "2"], ["1", "2"]), (["1.20E+01", "007"], ["12", "007"]), (["1.0", "1.5"], None)],
)
def test_whole_numbers_lose_their_formatting(written, read):
    domain = load("path,label\nx/a 1.jpg,{}\nx/b.png,{}".format(*written))
    assert labels(domain) == (read or written)


def test_other_columns_can_be_named_and_labels_left_out():
    text = "photo,species\nx/a 1.jpg,café\nx/b.png,sea lion\n"
    assert labelled_files(load(text, options="?image=photo&label=species")) == EXPECTED
    assert len(load("path,label\nx/a 1.jpg,\nx/b.png,\n", labelled=False)) == 2
    assert len(load("x/a 1.jpg\nx/b.png\n", "d/list.txt", labelled=False)) == 2


def test_a_typed_accent_finds_the_file_from_a_mac():
    on_disk = unicodedata.normalize("NFD", "d/x/été.png")
    make(on_disk)
    assert Path(load("path,label\nx/été.png,a").image(0)).read_bytes() == picture(on_disk)


def test_paths_may_start_above_the_list():
    assert Path(load("x/b.png 0", "d/lists/all.txt").image(0)).samefile("d/x/b.png")


def test_numbers_take_the_names_of_their_folders_and_carry_to_a_flat_test_set():
    make("v/train/truck/a.png", "v/train/bus/b.png", "v/test/trunk00/c.jpg", "v/test/trunk00/d.jpg")
    Path("v/train/image_list.txt").write_text("truck/a.png 0\nbus/b.png 1\n")
    Path("v/test/image_list.txt").write_text("trunk00/c.jpg 1\ntrunk00/d.jpg 0\n")
    source = load_domain("v/train/image_list.txt")
    test = load_domain("v/test").with_classes(source.classes, source.numbers)
    assert labelled_files(source) == {"a.png": "truck", "b.png": "bus"}
    assert labelled_files(test) == {"c.jpg": "bus", "d.jpg": "truck"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header with a path column"),
        ("path,label", "no usable images"),
        ("path,genus,site\nx/b.png,cat,A", r"no label column among .*\?label=genus"),
        ("path,label,Label\nx/b.png,cat,dog", "more than one column called 'label'"),
        ("title\npath,label\nx/b.png,cat\nx/a 1.jpg,", "line 4: no label"),
        ("path,label\nx/b.png,cat, tabby", "line 2: more cells than the header"),
        ('path,label,note\nx/b.png,cat,"open\nx/a 1.jpg,dog,', "line 2: .* quotation marks"),
    ],
)
def test_an_unusable_csv_file_names_the_cause(text, cause):
    with pytest.raises(DataError, match=cause):
        load(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_not_guessed(encoding):
    with pytest.raises(DataError, match="save it as UTF-8"):
        load("path,label\nx/b.png,café", encoding=encoding)
