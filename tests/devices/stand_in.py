"""A device whose tensors live in the CPU's memory, as strict as CUDA and Apple's MPS together.

It shows tensors on mixed devices, and operations that MPS lacks, though nothing of speed. Importing
it makes it the accelerator of the process for good, so it is used as `pytest -p devices.stand_in`.
"""

import traceback
from importlib.resources import files
from types import SimpleNamespace

import pytest
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend(
    "standin",
    SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        _is_in_bad_fork=lambda: False,
        manual_seed_all=lambda seed: None,
        get_rng_state=lambda device: torch.get_rng_state(),
        set_rng_state=lambda state, device: torch.set_rng_state(state),
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
    ),
)
DEVICE = torch.device("standin", 0)

aten = torch.ops.aten
_COPIES = (aten.copy_.default, aten._to_copy.default)
_INDEXING = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)


def _lacking_on_mps():
    table = files("torchgen").joinpath("packaged/ATen/native/native_functions.yaml")
    for entry in yaml.load(table.read_bytes(), yaml.CSafeLoader):
        kernels = {key for keys in entry.get("dispatch", ()) for key in keys.split(", ")}
        if "CUDA" in kernels and not any(key.startswith(("MPS", "Composite")) for key in kernels):
            yield entry["func"].split("(")[0]


_LACKING = set(_lacking_on_mps())
_faults = {}


def _expect(condition, fault):
    """Faults are noted, not raised: an error inside this device's backward pass aborts Python."""
    if not condition and fault not in _faults:
        ours = [frame for frame in traceback.extract_stack() if "da_" in frame.filename]
        _faults[fault] = "".join(traceback.format_list(ours[-2:]))


@pytest.fixture(autouse=True)
def _no_faults():
    _faults.clear()
    yield
    if _faults:
        pytest.fail("\n".join(f"{fault}:\n{place}" for fault, place in _faults.items()))


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        _expect(host.dtype != torch.float64, "MPS has no float64")
        shape = host.shape, host.stride(), host.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *shape, dtype=host.dtype, device=DEVICE)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return _run(operation, arguments, options or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch._C.TensorBase.data.__set__(self, other)
        self.host = other.host

    def tolist(self):
        return self.host.tolist()

    def untyped_storage(self):
        return self.host.untyped_storage()


def _run(operation, arguments, options):
    tensors = [leaf for leaf in tree_leaves((arguments, options)) if torch.is_tensor(leaf)]
    there = any(isinstance(tensor, OnDevice) for tensor in tensors)
    stays = torch.device(options["device"]).type == DEVICE.type if options.get("device") else there
    if not (there or stays):
        return operation(*arguments, **options)
    names = {operation.name().removeprefix("aten::"), f"{operation._opname}.out"}
    _expect(not names & _LACKING, f"MPS has no kernel for {operation}")
    _expect(not options.get("non_blocking"), "MPS may copy from memory that is freed by then")
    if operation not in _COPIES:
        checked = tensors[:1] if operation in _INDEXING else tensors  # Indices may be the CPU's.
        strays = [t for t in checked if t.dim() and not isinstance(t, OnDevice)]
        _expect(not strays, f"{operation} got tensors on two devices")
        generator = options.get("generator")
        _expect(not generator or generator._cdata in _ON_DEVICE, "the generator is the CPU's")
    plain, on_cpu = tree_map_only(OnDevice, lambda tensor: tensor.host, (arguments, options))
    result = operation(*plain, **on_cpu | ({"device": "cpu"} if "device" in options else {}))
    if operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags:
        given = {id(getattr(tensor, "host", tensor)): tensor for tensor in tensors}
        return tree_map_only(
            torch.Tensor, lambda t: given[id(t)] if id(t) in given else OnDevice(t), result
        )
    if not stays:
        return result
    result = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(operation, arguments, options, result)


class _Factories(TorchDispatchMode):
    """An operation such as `zeros` has no tensor among its arguments to bring it here."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return _run(operation, arguments, options or {})


_ON_DEVICE = {}


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if torch.device(device).type == DEVICE.type:
            _ON_DEVICE[generator._cdata] = generator
        return generator

    def __init__(self, device="cpu"):
        pass

    @property
    def device(self):
        return DEVICE if self._cdata in _ON_DEVICE else torch.device("cpu")


# `torch.tensor(..., device=)` goes past every hook of Python's, to these.
_kernels = torch.library.Library("aten", "IMPL")
_kernels.impl(
    "empty_strided",
    lambda size, stride, dtype, **_: OnDevice(torch.empty_strided(size, stride, dtype=dtype)),
    "PrivateUse1",
)
_kernels.impl(
    "_copy_from", lambda source, target, *_: (target.host.copy_(source), target)[1], "PrivateUse1"
)
_autocast = torch.library.Library("_", "IMPL")
_autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
torch.Generator = _Generator
_Factories().__enter__()
