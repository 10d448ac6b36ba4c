import shutil

import pytest

from ship.hub_fixture import hub  # noqa: F401
from ship.untrained import untrained


@pytest.fixture(scope="session")
def pictures(shapes):
    return sorted((shapes / "test").glob("*/[01].png"))


@pytest.fixture
def model():
    return untrained()


@pytest.fixture
def folder(model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def photo(pictures, tmp_path, monkeypatch):
    """The picture that a card's example names, in the working folder."""
    monkeypatch.chdir(tmp_path)
    return shutil.copy(pictures[0], tmp_path / "photo.jpg")
