import datasets
import pytest

from ship.hub_fixture import hub  # noqa: F401
from ship.untrained import untrained


@pytest.fixture(autouse=True)
def _private_datasets(hub, tmp_path_factory, monkeypatch):  # noqa: F811
    """The `datasets` client gets an empty cache, and no address but the stand-in Hub's."""
    cache = tmp_path_factory.mktemp("datasets")
    for name, value in {
        "HF_ENDPOINT": hub.url,
        "HF_HUB_OFFLINE": False,
        "HF_DATASETS_CACHE": cache,
        "DOWNLOADED_DATASETS_PATH": cache / "downloads",
        "HF_UPDATE_DOWNLOAD_COUNTS": False,
        "USE_PARQUET_EXPORT": False,
    }.items():
        monkeypatch.setattr(datasets.config, name, value)
    monkeypatch.delenv("DA_DATA", raising=False)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """An untrained LeNet for the drawn shapes."""
    folder = tmp_path_factory.mktemp("model")
    untrained().save_pretrained(folder)
    return folder
