import os
import re
import subprocess
import sys

import pytest
import torch


@pytest.mark.parametrize(("asked", "quota", "used"), [("", 2, 2), ("", 64, 3), ("3", 2, 3)])
def test_threads_keep_to_the_quota_unless_the_user_counts_them(asked, quota, used, da, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr("joblib.cpu_count", lambda: quota)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert da("methods")[0] == 0
        assert torch.get_num_threads() == used
    finally:
        torch.set_num_threads(before)


@pytest.mark.skipif(sys.platform != "linux", reason="only there does torch use GNU's OpenMP")
def test_waiting_threads_soon_sleep():
    """The library itself reports the number, so this fails if it is set after torch's import."""
    env = {k: v for k, v in os.environ.items() if k not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    command = [sys.executable, "-m", "da_adapt", "predict", "no-model", "no-image"]
    ran = subprocess.run(command, env=env | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True)
    assert 0 < int(re.search(rb"GOMP_SPINCOUNT = '(\d+)'", ran.stderr)[1]) <= 10_000
