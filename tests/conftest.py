import os
from pathlib import Path

import pytest

# Test processes run side by side; threads that outnumber the cores slow torch down badly.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def _private_caches(tmp_path_factory):
    os.environ["DA_CACHE"] = str(tmp_path_factory.mktemp("feature-cache"))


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
