import io
import os
import socket
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
from huggingface_hub import constants

from da_data import DataError, load_domain
from data.user_files import images, labelled_files, labels, make, picture, table

NAMES = ["zebra", "ant", "train"]


def parquet(dataset):
    file = io.BytesIO()
    dataset.to_parquet(file)
    return file.getvalue()


def splits():
    return {
        "train.parquet": parquet(table([0, 1, 2], NAMES)),
        "test.parquet": parquet(table([2], NAMES, first=3)),
    }


def office_home():
    return {"train.parquet": parquet(table([0, 1, 2], NAMES, domain=["Art", *["Real World"] * 2]))}


def write(folder, files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        Path(folder, name).write_bytes(content)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def test_a_dataset_keeps_its_order_and_no_image_is_decoded(monkeypatch):
    dataset = table([0, 1, 2, -1], NAMES).select([2, 3, 0, 1])
    monkeypatch.setattr(datasets.Image, "decode_example", lambda *_, **__: pytest.fail("decoded"))
    domain = load_domain(dataset)
    assert images(domain) == [picture(2), picture(0), picture(1)]
    assert labels(domain) == ["train", "zebra", "ant"]
    assert domain.skipped == (("dataset#1", "has no label"),)
    assert len(load_domain(dataset.remove_columns("label"), labelled=False)) == 4


def test_a_dataset_of_paths_with_its_own_column_names():
    make("a.png", "b.png")
    dataset = datasets.Dataset.from_dict({"scan": ["a.png", "b.png"], "kind": ["x", "y"]})
    typed = dataset.cast_column("scan", datasets.Image()).class_encode_column("kind")
    assert labelled_files(load_domain(typed)) == {"a.png": "x", "b.png": "y"}
    dataset.to_parquet("d.parquet")
    assert labels(load_domain("d.parquet?image=scan&label=kind")) == ["x", "y"]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"text": ["a"], "label": [0]}, "no image column among 'text', 'label'"),
        ({"image": ["a.png"]}, "no label column"),
        ({"image": [[1, 2]], "label": [0]}, "cast it to datasets.Image"),
        ({"image": [7], "label": [0]}, "holds int64"),
        ({"image": ["a.png"], "labels": [[0, 1]]}, "an image takes one label"),
    ],
)
def test_an_unusable_dataset_names_the_cause(columns, cause):
    with pytest.raises(DataError, match=cause):
        load_domain(datasets.Dataset.from_dict(columns))


def test_a_dataset_dict_gives_the_split_that_is_wanted():
    both = datasets.DatasetDict(train=table(["a"]), validation=table(["b"]))
    assert labels(load_domain(both)) == ["a"]
    with pytest.raises(DataError, match="no test split"):
        load_domain(both, split="test")


def test_a_parquet_folder_gives_its_splits():
    write("d/data", {name.replace(".", "-00000-of-00001."): c for name, c in splits().items()})
    assert labels(load_domain("d")) == NAMES
    assert images(load_domain("d", split="test")) == [picture(3)]
    with pytest.raises(DataError, match=r"no extra split: .* holds the splits test, train"):
        load_domain("d?split=extra")


def test_a_rewritten_parquet_file_is_read_again_and_a_cut_one_is_refused():
    for label in ("a", "b"):
        table([label]).to_parquet("d.parquet")
        assert labels(load_domain("d.parquet")) == [label]
    Path("d.parquet").write_bytes(Path("d.parquet").read_bytes()[:-9])
    with pytest.raises(DataError, match=r"cannot read d\.parquet as Parquet"):
        load_domain("d.parquet")


def test_a_hub_id_loads_by_split_and_revision(hub):
    repository = hub.add("acme/animals", splits())
    first = repository.head
    repository.commit({"test.parquet": parquet(table([1, 1], NAMES))})
    domain = load_domain("acme/animals")
    assert images(domain) == [picture(0), picture(1), picture(2)]
    assert (labels(domain), domain.public_name) == (NAMES, "acme/animals")
    assert labels(load_domain("acme/animals", split="test")) == ["ant", "ant"]
    assert labels(load_domain(f"acme/animals?split=test&revision={first}")) == ["train"]
    with pytest.raises(DataError, match=r"acme/typo is no local path.*doesn't exist"):
        load_domain("acme/typo")


def test_only_the_wanted_split_is_downloaded(hub):
    hub.add("acme/animals", splits() | {"validation.parquet": parquet(table([0], NAMES))})
    assert labels(load_domain("acme/animals?split=test")) == ["train"]
    fetched = {Path(path).name for path, _ in hub.requests if path.endswith(".parquet")}
    assert fetched == {"test.parquet"}
    assert len(load_domain("acme/animals?split=all")) == 5
    with pytest.raises(DataError, match=r"no extra split: .* train, validation, test"):
        load_domain("acme/animals?split=extra")


def test_a_data_set_that_another_program_cached_loads_offline(hub, closed_port, monkeypatch):
    hub.add("acme/animals", splits())
    datasets.load_dataset("acme/animals")
    monkeypatch.setattr(constants, "ENDPOINT", closed_port)
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", closed_port)
    assert labels(load_domain("acme/animals", split="test")) == ["train"]


def test_a_benchmark_finds_its_config_and_is_cached(hub, closed_port, monkeypatch):
    card = b"""---
configs:
- {config_name: full_numbers, data_files: test.parquet}
- {config_name: cropped_digits, data_files: train.parquet}
---"""
    hub.add("ufldl-stanford/svhn", splits() | {"README.md": card})
    assert labels(load_domain("svhn")) == NAMES
    monkeypatch.setattr(constants, "ENDPOINT", closed_port)
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", closed_port)
    assert labels(load_domain("svhn")) == NAMES
    assert not datasets.config.HF_HUB_OFFLINE


@pytest.mark.parametrize("place", ["hub", "parquet", "folders"])
@pytest.mark.parametrize("name", ["office-home/real-world", "office-home?domain=Real_World"])
def test_a_benchmarks_domain_is_found_in_any_spelling(hub, monkeypatch, place, name):
    monkeypatch.setenv("DA_DATA", "root")
    if place == "hub":
        hub.add("flwrlabs/office-home", office_home())
    elif place == "parquet":
        write("root/office-home/data", office_home())
    else:
        make(*(f"root/office-home/{n}/a.png" for n in ("Real World/ant", "Real World/train")))
        make("root/office-home/Art/zebra/a.png")
    assert labels(load_domain(name, split="test")) == ["ant", "train"]
    assert bool(hub.requests) == (place == "hub")


def test_only_a_benchmark_has_a_public_name(monkeypatch):
    monkeypatch.setenv("DA_DATA", "root")
    make("root/office31/dslr/images/bike/a.jpg", "root/clients/bike/a.jpg")
    assert load_domain("office31/dslr").public_name == "office31/dslr"
    assert load_domain("clients").public_name is None


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pacs", "choose a domain of pacs: pacs/art_painting"),
        ("domainnet/skecth", "choose a domain of domainnet"),
        ("office31/amazon", r"unpack the official archive to \$DA_DATA/office31"),
    ],
)
def test_a_benchmark_that_cannot_load_downloads_nothing(hub, name, cause):
    with pytest.raises(DataError, match=cause):
        load_domain(name)
    assert not hub.requests


def test_an_unreachable_hub_fails_at_once_with_advice(closed_port):
    result = subprocess.run(
        [sys.executable, "-m", "da_adapt", "check", "usps"],
        env=os.environ | {"HF_ENDPOINT": closed_port, "HF_DATASETS_CACHE": "cache"},
        capture_output=True,
        text=True,
    )
    assert "Retrying" not in result.stderr  # The client's own retries take 23 s.
    assert result.returncode == 1
    assert "To use a local copy" in result.stderr
    assert "Traceback" not in result.stderr
