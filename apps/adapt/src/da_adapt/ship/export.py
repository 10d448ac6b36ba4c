"""A classifier as one ONNX file, which is checked before it is kept."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from da_adapt.errors import UsageError
from da_backbones import Classifier, Preprocessing, replacing

TOLERANCE, INT8_TOLERANCE = 1e-4, 0.25

_INPUT, _OUTPUT = "images", "probabilities"
_MAX_BYTES = 2**31  # Of one protocol buffer.


class ExportError(ValueError):
    """The model has no faithful ONNX form."""


def export_onnx(model: Classifier, path: Path, int8: bool = False) -> float:
    """Write `model` to `path`. Returns how far its probabilities are from float32 torch's.

    The graph takes float images in [0, 1], of shape [n, channels, size, size]. With `int8`,
    its weights take a quarter of the room.
    """
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise UsageError(f"exporting needs the `onnx` extra: pip install {' '.join(missing)}")
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"the name of the ONNX file must end in .onnx, which {path} does not")
    if sum(4 * tensor.numel() for tensor in model.state_dict().values()) >= _MAX_BYTES:
        raise ExportError("the model is larger than the 2 GB that one ONNX file can hold")
    network = _Probabilities(copy.deepcopy(model)).to("cpu", torch.float32).eval()
    images = _trial_images(model.preprocessing)
    metadata = {
        "classes": model.classes,
        "preprocessing": _resizing(model.preprocessing),
        "antialias": True,  # As Pillow resizes. OpenCV and ONNX's own Resize do not by default.
    }
    with replacing(path) as partial:
        partial.touch()  # An unwritable place fails before the slow part.
        try:
            content = _convert(network, images[:2], metadata, int8)
            difference = _largest_difference(content, network, images)
        except Exception as error:  # The exporter and the runtime share no base class.
            reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
            raise ExportError(f"the model cannot be expressed in ONNX: {reason}") from error
        if not difference <= (tolerance := INT8_TOLERANCE if int8 else TOLERANCE):
            raise ExportError(
                f"onnxruntime's probabilities differ from torch's by {difference:.2g}, more than "
                f"{tolerance:g}; nothing was written" + (". Try without --int8" if int8 else "")
            )
        partial.write_bytes(content)
    return difference


class _Probabilities(nn.Module):
    def __init__(self, model: Classifier):
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return functional.softmax(self.model(images), 1)


def _resizing(preprocessing: Preprocessing) -> dict[str, object]:
    """What is left for the caller to do. Naming the mean would invite applying it twice."""
    return {k: v for k, v in asdict(preprocessing).items() if k not in ("mean", "std")}


def _trial_images(preprocessing: Preprocessing) -> Tensor:
    """Blots of several scales: on fine noise alone a network gives much the same answer."""
    generator = torch.Generator().manual_seed(0)
    size, channels = preprocessing.size, preprocessing.channels
    grids = (torch.rand(1, channels, n, n, generator=generator) for n in (2, 3, 5, 8, 14, size))
    return torch.cat([functional.interpolate(grid, size, mode="bilinear") for grid in grids])


def _convert(
    network: nn.Module, example: Tensor, metadata: Mapping[str, object], int8: bool
) -> bytes:
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    from da_adapt.ship.int8 import quantise_weights

    with _quiet_exporter():
        program = torch.onnx.export(
            network,
            (example,),
            input_names=[_INPUT],
            output_names=[_OUTPUT],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    if int8:
        quantise_weights(program.model.graph)
    # Each node carries a stack trace, with this machine's paths.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update({k: json.dumps(v) for k, v in metadata.items()})
    content: bytes = program.model_proto.SerializeToString()
    return content


@torch.no_grad()
def _largest_difference(content: bytes, network: nn.Module, images: Tensor) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    # Neither batch has the size of the traced one.
    answers = [session.run(None, {_INPUT: batch.numpy()})[0] for batch in (images[:1], images[1:])]
    return float((torch.cat(list(map(torch.from_numpy, answers))) - network(images)).abs().max())


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide the exporter's remarks on its own internals; the check decides whether it worked."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
