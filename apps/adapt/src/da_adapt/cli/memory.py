"""Spending less time on memory."""

import ctypes
import gc
import platform
from functools import cache
from importlib import import_module

# The parameters' numbers in glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def import_for_good(module: str) -> None:
    """Its objects last as long as the process, so the collector need never look through them."""
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()


@cache
def keep_freed_memory() -> None:
    """Have glibc keep up to 2 GB of freed memory for this process to use again.

    Otherwise it hands each step's activations back to the system, and the next step pays a page
    fault for every 4 kB of them.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
