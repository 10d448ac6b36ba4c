"""No more threads than the process may keep busy."""

import os


def respect_cpu_quota() -> None:
    """torch counts the host's cores, and a container's quota then stalls its threads in turn."""
    import joblib
    import torch

    if not os.environ.get("OMP_NUM_THREADS") and joblib.cpu_count() < torch.get_num_threads():
        torch.set_num_threads(joblib.cpu_count())
