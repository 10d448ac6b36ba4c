import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnxscript import ir
from torch import nn

from da_adapt.errors import UsageError
from da_adapt.ship.export import ExportError, export_onnx
from da_adapt.ship.int8 import quantise_weights
from da_backbones import Preprocessing
from ship.untrained import untrained, untrained_solved

CLASSES = ["=1+1", "café", 'a "b"']


@pytest.mark.parametrize(
    ("backbone", "options"),
    [
        ("lenet", {}),
        ("conv6", {"instance_norm": True, "radius": 3.0}),
        ("test_resnet", {"size": 64, "linear": True}),
        ("test_vit", {"size": 32, "adapter": True}),
        ("test_vit", None),
    ],
)
def test_the_file_alone_gives_torchs_probabilities(backbone, options, pictures, tmp_path):
    make = untrained_solved if options is None else untrained
    model, path = make(backbone, CLASSES, **options or {}), tmp_path / "model.onnx"
    assert export_onnx(model, path) < 1e-4
    assert list(tmp_path.iterdir()) == [path]

    content = path.read_bytes()
    session = onnxruntime.InferenceSession(content)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == CLASSES
    assert json.loads(metadata["antialias"])
    resize = Preprocessing(**json.loads(metadata["preprocessing"]))
    images = np.stack([resize(picture) for picture in pictures]).transpose(0, 3, 1, 2)
    expected = model.probabilities(pictures, "fp32").numpy()
    assert np.ptp(expected, axis=0).max() > 1e-3  # Or any constant would pass.
    for count in (1, len(pictures)):
        (found,) = session.run(["probabilities"], {"images": images[:count] / np.float32(255)})
        np.testing.assert_allclose(found, expected[:count], rtol=0, atol=1e-4)
    for machine_path in (Path(torch.__file__).parent, Path(__file__).parents[2]):
        assert f"{machine_path}/".encode() not in content


def test_int8_is_a_quarter_of_the_size_and_nearly_the_same(da, pictures, tmp_path):
    model, path = untrained("lenet"), tmp_path / "model.onnx"
    model.save_pretrained(tmp_path / "model")
    assert da("export", tmp_path / "model", "--onnx", path, "--int8")[0] == 0
    assert path.stat().st_size < 0.3 * (tmp_path / "model" / "model.safetensors").stat().st_size

    session = onnxruntime.InferenceSession(path)
    pixels = np.stack([model.preprocessing(picture) for picture in pictures])
    images = pixels.transpose(0, 3, 1, 2) / np.float32(255)
    (found,), (alone,) = (session.run(None, {"images": some}) for some in (images, images[:1]))
    expected = model.probabilities(pictures, "fp32").numpy()
    assert np.abs(found - expected).max() < 0.1 * np.ptp(expected, axis=0).max()
    np.testing.assert_allclose(alone, found[:1], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("operation", "attributes", "shape"),
    [
        ("MatMul", {}, (128, 128)),
        ("Gemm", {"transB": 1}, (128, 128)),
        ("Conv", {}, (128, 128, 1, 1)),
    ],
)
def test_each_output_channel_keeps_its_own_scale(operation, attributes, shape):
    sizes = np.geomspace(1e-4, 1, 128, dtype=np.float32)
    matrix = np.random.default_rng(0).uniform(-1, 1, (128, 128)).astype(np.float32) * sizes
    matrix[:, 5] = 0
    stored = matrix if operation == "MatMul" else matrix.T.reshape(shape)
    rows = ir.val("rows", ir.DataType.FLOAT, ir.Shape(shape))
    weight = ir.val("weight", const_value=ir.tensor(stored.copy()))
    node = ir.node(operation, [rows, weight], attributes)
    graph = ir.Graph(
        [rows], node.outputs, nodes=[node], initializers=[weight], opset_imports={"": 20}
    )
    quantise_weights(graph)
    assert max(value.const_value.nbytes for value in graph.initializers.values()) == matrix.size

    evaluator = ReferenceEvaluator(ir.to_proto(ir.Model(graph, ir_version=10)))
    (found,) = evaluator.run(None, {"rows": np.eye(128, dtype=np.float32).reshape(shape)})
    assert (np.abs(found.reshape(128, 128) - matrix) <= sizes / 250).all()


class Unfaithful(nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) + torch.onnx.is_in_onnx_export()


class Untraceable(nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) if images.sum() >= 0 else images.amax((2, 3))


@pytest.mark.parametrize(
    ("module", "cause"), [(Unfaithful(), "differ from torch's"), (Untraceable(), "cannot be")]
)
def test_a_failed_export_leaves_the_earlier_file(module, cause, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(ExportError, match=cause):
        export_onnx(untrained("custom", module=module, size=16), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"


def test_the_command_writes_the_file(da, folder, tmp_path):
    status, out, _ = da("export", folder, "--onnx", tmp_path / "new" / "model.onnx")
    assert status == 0
    assert "match the model's within" in out
    session = onnxruntime.InferenceSession(tmp_path / "new" / "model.onnx")
    assert session.get_inputs()[0].shape == ["batch", 3, 28, 28]


def test_the_weights_cannot_be_overwritten(model, folder):
    with pytest.raises(UsageError, match=r"must end in \.onnx"):
        export_onnx(model, folder / "model.safetensors")


def test_a_missing_extra_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(UsageError, match="`onnx` extra: pip install onnxscript"):
        export_onnx(model, tmp_path / "model.onnx")
