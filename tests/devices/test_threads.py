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
