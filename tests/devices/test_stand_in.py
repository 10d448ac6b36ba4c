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
