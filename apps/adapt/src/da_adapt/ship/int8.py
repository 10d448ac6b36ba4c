"""An ONNX graph's weights as 8-bit integers, with one scale for each output channel.

Activations stay as they are. So no sample of images is needed, and an image's answer does not
depend on the others in its batch, as it would with onnxruntime's `quantize_dynamic`.
"""

import numpy as np
from onnxscript import ir

_LARGEST = 127
_FEWEST_VALUES = 2**14
"""A smaller layer, such as a head or a depthwise convolution, would lose much and save little."""


def quantise_weights(graph: ir.Graph) -> None:
    for node in list(graph):
        if node.op_type not in ("Conv", "Gemm", "MatMul"):
            continue
        weight = node.inputs[1]
        if weight is None or weight.const_value is None or not weight.is_initializer():
            continue
        values = weight.const_value.numpy()
        if values.size < _FEWEST_VALUES or values.dtype != np.float32:
            continue
        outputs_first = node.op_type == "Conv" or node.attributes.get_int("transB")
        axis = 0 if outputs_first else values.ndim - 1
        parts = [
            ir.val(f"{weight.name}.{name}", const_value=ir.tensor(part))
            for name, part in zip(("int8", "scale"), _quantised(values, axis), strict=True)
        ]
        for part in parts:
            graph.register_initializer(part)
        restore = ir.node("DequantizeLinear", parts, {"axis": axis})
        graph.insert_before(graph[0], restore)
        weight.replace_all_uses_with(restore.outputs[0])
        del graph.initializers[str(weight.name)]


def _quantised(values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    others = tuple(other for other in range(values.ndim) if other != axis)
    scale = np.abs(values).max(others, keepdims=True) / _LARGEST
    scale[scale == 0] = 1
    return np.rint(values / scale).astype(np.int8), scale.flatten()
