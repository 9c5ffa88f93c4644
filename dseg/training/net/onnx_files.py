"""Between the PyTorch network and its ONNX file, which holds 8-bit integers."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnxruntime import quantization
from torch import Tensor, nn

from dseg.detectors.net import STAGES_KEY
from dseg.errors import BadInputError
from dseg.training.net.crops import TrainingSet, batch_of
from dseg.training.net.model import STRIDE, ContourNetwork, convolutions, load_widened
from dseg.training.net.stages import encoded_stages

# What a file states of itself. The halo is the encoder's 133, the decoder's 45, smoothing's 2 and draining's 12.
SETTINGS: dict[str, Any] = {
    "halo": 192,
    "stride": STRIDE,
    "memory": 20,
    "smoothing": 0.6,
    "pit_depth": 0.3,
    "extra_pit_depth": 2.2,
}
RANGE_CROPS = 96
LOGITS = (-8.0, 4.75)  # beyond this range a chance is as good as 0 or 1, and 8 bits cut it into twentieths


class Chances(nn.Module):
    """The network, with chances in place of logits."""

    def __init__(self, network: ContourNetwork) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        # onnxruntime takes half as long for 16 outputs as for 8, so each is computed twice.
        *_, last = convolutions(self.network).values()
        assert last.bias is not None
        self.planes = last.out_channels
        last.weight = nn.Parameter(last.weight.repeat(2, 1, 1, 1))
        last.bias = nn.Parameter(last.bias.repeat(2))

    def forward(self, image: Tensor) -> Tensor:
        return torch.sigmoid(self.network(image)[:, : self.planes])


class Samples(quantization.CalibrationDataReader):
    """Feeds (3, y, x) images to the quantiser."""

    def __init__(self, images: Iterable[Tensor]) -> None:
        self.inputs = ({"image": image[None].contiguous().numpy()} for image in images)

    def get_next(self) -> dict[str, Any] | None:
        return next(self.inputs, None)


def to_onnx(network: ContourNetwork) -> onnx.ModelProto:
    """Return the network in float32, for images of any size."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    sides = {2: 16 * torch.export.Dim("rows"), 3: 16 * torch.export.Dim("columns")}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Chances(network).eval(),
            (torch.zeros(1, 3, 64, 96),),
            input_names=["image"],
            output_names=["chances"],
            dynamic_shapes=(sides,),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes stack traces, with the paths of the machine that it ran on.
    graph = model.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    return model


def quantised(network: ContourNetwork, sets: Sequence[TrainingSet]) -> onnx.ModelProto:
    """Return the network in integers, with the ranges that its activations take on crops of some sets.

    The ranges are fixed, so results do not depend on the tile. Weights take 7 bits, which cannot overflow on
    a CPU without VNNI.
    """
    model = to_onnx(network)
    images = batch_of(sets, RANGE_CROPS, np.random.default_rng(0)).images
    logits = [node.output[0] for node in model.graph.node if node.op_type == "Conv"][-1]
    lowest, highest = map(np.float32, LOGITS)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.onnx"
        quantization.quantize_static(
            model,
            file,
            Samples(images),
            op_types_to_quantize=["Conv", "Add", "Resize", "Relu", "Clip", "Slice"],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"TensorQuantOverrides": {logits: [{"rmin": lowest, "rmax": highest}]}},
        )
        return with_four_channels(onnx.load(file))


def with_four_channels(model: onnx.ModelProto) -> onnx.ModelProto:
    """Add a channel that weighs nothing to the first convolution, which onnxruntime then runs three times as fast."""
    graph = model.graph
    makers = {output: node for node in graph.node for output in node.output}
    stem = next(node for node in graph.node if node.op_type == "Conv")
    image, weights = (makers[name] for name in stem.input[:2])  # each is a DequantizeLinear
    stored = next(tensor for tensor in graph.initializer if tensor.name == weights.input[0])
    widened = np.pad(numpy_helper.to_array(stored), [(0, 0), (0, 1), (0, 0), (0, 0)])
    stored.CopyFrom(numpy_helper.from_array(widened, stored.name))
    graph.initializer.append(numpy_helper.from_array(np.array([0, 0, 0, 0, 0, 1, 0, 0], np.int64), "one_more"))
    padding = onnx.helper.make_node("Pad", [image.input[0], "one_more"], ["four"])
    graph.node.insert(list(graph.node).index(image), padding)
    image.input[0] = "four"
    del graph.value_info[:]  # the shapes that it notes are out of date
    return model


def with_description(model: onnx.ModelProto, description: str) -> bytes:
    """Return a model file that carries dseg's description, and the stages that large images are run in."""
    onnx.helper.set_model_props(model, {"dseg": description, STAGES_KEY: encoded_stages(model)})
    return bytes(model.SerializeToString())


def stored_filters(graph: onnx.GraphProto) -> dict[str, tuple[Tensor, Tensor]]:
    """Return each convolution's weights and biases by its name, as floats whether they are stored so or not."""
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in stored:
            # Weights are symmetric about 0, with a scale for each filter.
            integers, scales = (stored[name] for name in node.input[:2])
            stored[node.output[0]] = integers * scales.view(-1, *[1] * (integers.ndim - 1))
    # Equal biases are stored once, so each is found through its convolution.
    return {
        weight.removeprefix("network.").partition(".weight")[0]: (stored[weight], stored[bias])
        for _, weight, bias in (node.input for node in graph.node if node.op_type == "Conv")
    }


def load_weights(network: ContourNetwork, data: bytes) -> None:
    """Load a model file's weights. Those of an earlier, narrower network are widened, and give the same boundaries."""
    filters = stored_filters(onnx.load_from_string(data).graph)
    layers = convolutions(network)
    if filters.keys() != layers.keys():
        raise BadInputError("the model to start from is not the network that this dseg trains")
    for name, layer in layers.items():
        weight, bias = filters[name]
        # The first layer has a spare input, and the last has spare outputs.
        load_widened(layer, weight[: layer.out_channels, : layer.in_channels], bias[: layer.out_channels])
