"""Cut a quantised network into the stages that `dseg.detectors.net_stages` runs on large images."""

import base64
import copy

import onnx
from onnx import helper, utils

from dseg.detectors.net_stages import STAGES


def expose(graph: onnx.GraphProto, reader: onnx.NodeProto, name: str, channels: int) -> None:
    """Name the integers that a node reads, as (1, y, x, channel): the layout that onnxruntime has them in anyway."""
    makers = {output: node for node in graph.node for output in node.output}
    quantise = makers[makers[reader.input[0]].input[0]]  # two steps back, past a DequantizeLinear
    integers = quantise.output[0]
    quantise.output[0] = f"{name} planes"
    place = list(graph.node).index(quantise) + 1
    graph.node.insert(place, helper.make_node("Transpose", [quantise.output[0]], [name], perm=[0, 2, 3, 1]))
    graph.node.insert(place + 1, helper.make_node("Transpose", [name], [integers], perm=[0, 3, 1, 2]))
    graph.value_info.append(helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, [1, None, None, channels]))


def encoded_stages(model: onnx.ModelProto) -> str:
    """Return the stages as ONNX models in base64, with spaces between them.

    A model file carries them ready-made, since importing `onnx` to cut it would take longer than a tile does.
    """
    model = copy.deepcopy(model)
    graph = model.graph
    del graph.value_info[:]
    filters = {tensor.name.removesuffix("_quantized"): tensor.dims for tensor in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    for name, layer in (("half", "half_size.lateral"), ("quarter", "quarter.lateral"), ("eighth", "eighth.lateral")):
        reader = next(node for node in convolutions if layer in node.input[1])
        expose(graph, reader, name, filters[f"network.{layer}.weight"][1])
    enlarging = [node for node in graph.node if node.op_type == "Resize"]
    expose(graph, enlarging[0], "sixteenth", filters["network.eighth.lateral.weight"][0])
    expose(graph, enlarging[1], "refined", filters["network.quarter.lateral.weight"][0])

    extractor = utils.Extractor(model)
    parts = (extractor.extract_model(list(stage.inputs), list(stage.outputs)) for stage in STAGES)
    return " ".join(base64.b64encode(part.SerializeToString()).decode() for part in parts)
