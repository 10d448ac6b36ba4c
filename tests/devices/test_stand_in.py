import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from da_backbones import ModelError, find_device

TESTS = Path(__file__).parents[1]


@pytest.mark.skipif(torch.accelerator.is_available(), reason="they run on the real one")
def test_the_accelerators_tests_pass_on_a_stand_in():
    tests = TESTS / "devices" / "test_accelerator.py"
    paths = os.pathsep.join([str(TESTS), *sys.path])
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "devices.stand_in", tests],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-2000:]
    assert "skipped" not in result.stdout


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta", ""])
def test_a_device_that_is_not_there_is_refused_by_name(name):
    with pytest.raises(ModelError, match=f"no device '{name}' here; use auto, cpu"):
        find_device(name)


def test_a_command_refuses_it_before_any_work(da, shapes, tmp_path):
    run = tmp_path / "run"
    for command in (
        ["demo", "--out", run],
        ["adapt", shapes / "source", shapes / "target", "--out", run],
        ["predict", run, shapes / "test"],
        ["evaluate", run, shapes / "test"],
    ):
        status, _, errors = da(*command, "--device=cuda:99")
        assert (status, "no device 'cuda:99' here" in errors) == (1, True)
        assert not run.exists()
