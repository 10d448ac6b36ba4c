"""Threads on a machine that is shared."""

import os

_SPINS = 3000


def let_waiting_threads_sleep() -> None:
    """Before torch is imported. Its threads wait for each other by spinning for milliseconds.

    Where a core is busy, that takes the time of the very thread that they are waiting for.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))


def respect_cpu_quota() -> None:
    """torch counts the host's cores, and a container's quota then stalls its threads in turn."""
    import joblib
    import torch

    if not os.environ.get("OMP_NUM_THREADS") and joblib.cpu_count() < torch.get_num_threads():
        torch.set_num_threads(joblib.cpu_count())
