"""Between the PyTorch network and its ONNX file."""

import logging
import warnings

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from dseg.errors import BadInputError
from dseg.training.net.model import ContourNetwork


class Chances(nn.Module):
    def __init__(self, network: ContourNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return torch.sigmoid(self.network(image))


def to_onnx(network: ContourNetwork) -> onnx.ModelProto:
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


def with_description(model: onnx.ModelProto, description: str) -> bytes:
    onnx.helper.set_model_props(model, {"dseg": description})
    return bytes(model.SerializeToString())


def load_weights(network: ContourNetwork, data: bytes) -> None:
    graph = onnx.load_from_string(data).graph
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    state: dict[str, Tensor] = {}
    # Equal biases are stored once, so each is found through its convolution.
    for _, weight, bias in (node.input for node in graph.node if node.op_type == "Conv"):
        layer = weight.removeprefix("network.").removesuffix("weight")
        state |= {f"{layer}weight": stored[weight], f"{layer}bias": stored[bias]}
    if state.keys() != network.state_dict().keys():
        raise BadInputError("the model to start from is not the network that this dseg trains")
    network.load_state_dict(state)
