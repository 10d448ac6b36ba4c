import os
import unicodedata
from pathlib import Path

import pytest

from da_data import MAX_CLASSES, DataError, Domain, load_domain
from data.user_files import images, labelled_files, labels, make, skipped


def test_names_that_look_like_splits_are_classes():
    make("d/train/a.png", "d/test_tube/test_1.jpg", "d/bus/train_2.jpg")
    found = labelled_files(load_domain("d"))
    assert found == {"a.png": "train", "test_1.jpg": "test_tube", "train_2.jpg": "bus"}


def test_real_splits_are_chosen_and_not_mixed():
    make("d/Train/cat/a.png", "d/val/cat/b.png")
    assert labelled_files(load_domain("d")) == {"a.png": "cat"}
    assert labelled_files(load_domain("d?split=val")) == {"b.png": "cat"}
    with pytest.raises(DataError, match="holds the splits Train, val"):
        load_domain("d", split="test")


def test_an_extra_level_is_no_class_and_deeper_folders_belong_to_theirs():
    make("d/amazon/images/cat/a.png", "d/amazon/images/dog/2024/b.png", "d/__MACOSX/amazon/c.png")
    assert labelled_files(load_domain("d")) == {"a.png": "cat", "b.png": "dog"}


def test_dates_and_cameras_need_no_labels_and_give_none():
    make("d/a.png", "d/2024-01-05/b.png", "d/camera 2/night/c.png")
    domain = load_domain("d", labelled=False)
    assert (len(domain), domain.labels, domain.classes, domain.skipped) == (3, None, (), ())


def test_junk_is_named_and_makes_no_class():
    junk = ["cat/.DS_Store", "cat/._a.png", "cat/Thumbs.db", "cat/notes.txt", "cat/b.cr2"]
    junk += [".ipynb_checkpoints/c.png", "__MACOSX/cat/d.png", "logs/run.log", "cover.jpg"]
    make("d/cat/a.png", "d/sea lion/Été 1.JPEG", *(f"d/{name}" for name in junk))
    Path("d/New folder").mkdir()
    domain = load_domain("d")
    assert labelled_files(domain) == {"a.png": "cat", "Été 1.JPEG": "sea lion"}
    assert domain.classes == ("cat", "sea lion")
    assert skipped(domain).keys() == {
        *(".DS_Store", "._a.png", "Thumbs.db", "notes.txt", "b.cr2", ".ipynb_checkpoints"),
        *("__MACOSX", "logs", "run.log", "cover.jpg", "New folder"),
    }


@pytest.mark.skipif(os.name == "nt", reason="it makes a named pipe")
def test_links_are_followed_unless_broken_or_circular():
    make("d/cat/a.png", "elsewhere/b.png")
    links = {"dog": "../elsewhere", "cat/c.png": "a.png", "cat/up": ".."}
    for link, target in (links | {"cat/gone.png": "none", "cat/loop.png": "loop.png"}).items():
        Path("d", link).symlink_to(target)
    os.mkfifo("d/cat/pipe.png")
    domain = load_domain("d")
    assert labelled_files(domain) == {"a.png": "cat", "c.png": "cat", "b.png": "dog"}
    assert skipped(domain).keys() == {"up", "gone.png", "loop.png", "pipe.png"}


def test_a_forbidden_folder_is_named_and_passed_over(monkeypatch):
    make("d/cat/a.png", "d/lost+found/b.png")
    scandir = os.scandir

    def guarded(path):  # Permissions do not bind root, which CI may run as.
        if str(path).endswith("lost+found"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert load_domain("d").skipped == (("d/lost+found", "Permission denied"),)


def test_classes_match_by_name_across_case_unicode_form_and_gaps():
    make("source/ant/a.png", "source/café/b.png", "source/sea lion/c.png", "source/zebra/d.png")
    make(f"test/{unicodedata.normalize('NFD', 'CAFÉ')}/e.png", "test/Sea\xa0Lion /f.png")
    make("test/zebra/g.png")
    test = load_domain("test").with_classes(load_domain("source").classes)
    assert test.labels.tolist() == [1, 2, 3]
    assert labels(test) == ["café", "sea lion", "zebra"]


def test_numbered_classes_are_in_numeric_order():
    make("d/10/a.png", "d/9/b.png", "d/other/c.png")
    assert load_domain("d").classes == ("9", "10", "other")


def test_listing_opens_no_image():
    for name in ("cat", "dog"):
        Path("d", name).mkdir(parents=True)
        Path("d", name, "empty.png").touch()
    assert images(load_domain("d")) == ["d/cat/empty.png", "d/dog/empty.png"]


def test_the_limit_on_classes():
    names = [str(number) for number in range(MAX_CLASSES + 1)]
    assert len(Domain.of("d", names[1:], names[1:]).classes) == MAX_CLASSES
    with pytest.raises(DataError, match="25,001 classes; the limit is 25,000"):
        Domain.of("d", names, names)


@pytest.mark.parametrize(
    ("file", "name", "cause"),
    [
        ("d/a.png", "d", "one folder for each class"),
        ("d/a.cr2", "d", r"no usable images \(d/a.cr2: not named like a supported image"),
        ("d.zip", "d.zip", "unpack it"),
        ("d.xlsx", "d.xlsx", "save its sheet as"),
        ("a.png", "a.png", "is not a folder"),
        ("d/a.png", "d/typo", "no such file"),
        ("d/a.png", "typo/a.JPG", "no such file"),
        ("d/a.png", "d?spilt=test", "unknown option 'spilt'"),
        ("d/a.png", "", "is empty"),
    ],
)
def test_a_mistake_is_named_without_asking_the_hub(hub, file, name, cause):
    make(file)
    with pytest.raises(DataError, match=cause):
        load_domain(name)
    assert not hub.requests
