import os
from pathlib import Path

import pytest

# Test processes run side by side; threads that outnumber the cores slow torch down badly.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def _private_caches(tmp_path_factory):
    os.environ["DA_CACHE"] = str(tmp_path_factory.mktemp("feature-cache"))


@pytest.fixture(autouse=True, scope="session")
def _published_default():
    """Puts a stand-in in place of the default backbone, whose download is large."""
    from da_backbones import BACKBONES, DEFAULT_BACKBONE
    from stand_in_backbone import coarse_pixels

    published = BACKBONES[DEFAULT_BACKBONE]
    BACKBONES[DEFAULT_BACKBONE] = coarse_pixels(DEFAULT_BACKBONE)
    return published


@pytest.fixture(autouse=True, scope="session")
def _each_trial_once():
    """The trial that chooses a network takes seconds, and most tests give it the same data."""
    from da_adapt.fit import choice

    trial, outcomes = choice._trial, {}

    def remembered(planner, feeds):
        inputs, runtime = planner.inputs, feeds.runtime
        data = [(d.fingerprint(), d.value_range) for d in (inputs.source, inputs.target) if d]
        if (key := (*data, choice._ROUNDS, runtime.device, runtime.bfloat16)) not in outcomes:
            outcomes[key] = trial(planner, feeds)
        return outcomes[key]

    choice._trial = remembered


@pytest.fixture
def default_entry(_published_default, monkeypatch):
    """The real default backbone's entry, for tests that never fetch its weights."""
    from da_backbones import BACKBONES

    monkeypatch.setitem(BACKBONES, _published_default.name, _published_default)
    return _published_default


@pytest.fixture
def real_backbone(real_data, default_entry, monkeypatch):
    """The real default backbone, which may be downloaded. Its features stay in the usual cache."""
    monkeypatch.delenv("DA_CACHE")
    return default_entry


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("DA_DATA"):
        pytest.skip("DA_DATA is not set")
    return Path(os.environ["DA_DATA"])


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Class folders `source`, `target`, `shots` and `test` of small drawn shapes. Read-only."""
    from drawing import draw_domains

    return draw_domains(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """The same, too large for a small network."""
    from drawing import draw_domains

    return draw_domains(tmp_path_factory.mktemp("photos"), size=96)


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    """A folder to give as `--backbone`."""
    from stand_in_backbone import timm_folder

    return str(timm_folder(tmp_path_factory.mktemp("backbone") / "resnet", "test_resnet"))


@pytest.fixture
def da(capsys):
    """Runs the `da` command in this process, for its exit status, output and errors."""
    from da_adapt.cli import main

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
