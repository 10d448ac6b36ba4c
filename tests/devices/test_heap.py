import ctypes
import platform

import pytest
import torch

from da_train.solvers.graph import Graph


def a_large_block_lies_in_the_heap():
    block = torch.empty(3 * 2**30, dtype=torch.uint8)  # Larger than any gap, and never touched.
    end_of_heap = ctypes.CDLL(None).sbrk
    end_of_heap.restype = ctypes.c_void_p
    return block.data_ptr() < end_of_heap(ctypes.c_ssize_t(0))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_the_command_keeps_freed_memory_but_for_a_solvers_large_blocks(
    da, photos, tmp_path, monkeypatch
):
    in_heap, search = [], Graph.of

    def watched(*arguments):
        in_heap.append(a_large_block_lies_in_the_heap())
        return search(*arguments)

    monkeypatch.setattr(Graph, "of", watched)
    options = "--method=align", "--out", tmp_path / "run", "--set", "report=false"
    assert da("adapt", photos / "source", photos / "target", *options)[0] == 0
    assert set(in_heap) == {False}
    assert a_large_block_lies_in_the_heap()
