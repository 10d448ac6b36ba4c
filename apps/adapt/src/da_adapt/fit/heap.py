"""What glibc does with freed memory. Only the command changes that, never a user's program."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameters' numbers in glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_USUAL_MMAP_MAX, _LARGE = 65_536, 32 * 2**20

_keeping = False


def keep_freed_memory() -> None:
    """Have glibc keep up to 2 GB of freed memory for this process to use again.

    Otherwise it hands each step's activations back to the system, and the next step pays a page
    fault for every 4 kB of them.
    """
    global _keeping
    if platform.libc_ver()[0] == "glibc":
        _keeping = True
        _set(_M_MMAP_MAX, 0)
        _set(_M_MMAP_THRESHOLD, _LARGE)
        _set(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def large_blocks_returned() -> Iterator[None]:
    """For a loop that keeps a small result of each large block, as a search for neighbours does.

    A result may land in the gap that the last block left. The next block then does not fit there,
    and the heap grows by a block at each turn.
    """
    _set(_M_MMAP_MAX, _USUAL_MMAP_MAX)
    try:
        yield
    finally:
        _set(_M_MMAP_MAX, 0)


def _set(parameter: int, value: int) -> None:
    if _keeping:
        ctypes.CDLL(None).mallopt(parameter, value)
