"""A network from elsewhere, for tests."""

import numpy as np
import pytest


def write_unet(path, bands=3, channels=1, size=("y", "x"), sigmoid=True, **stated):
    """Save a small U-Net with random weights, which pools once and looks 5 pixels to each side."""
    onnx = pytest.importorskip("onnx", reason="writing a model needs the train extra")
    from onnx import helper, numpy_helper

    random = np.random.default_rng(0)
    shapes = {"w1": (4, bands, 3, 3), "w2": (4, 4, 3, 3), "w3": (channels, 8, 3, 3)}
    weights = [numpy_helper.from_array(random.normal(0, 0.5, s).astype("f4"), name) for name, s in shapes.items()]
    weights.append(numpy_helper.from_array(np.array([1, 1, 2, 2], "f4"), "twice"))
    nodes = [
        helper.make_node("Conv", ["pixels", "w1"], ["fine"], pads=[1] * 4),
        helper.make_node("MaxPool", ["fine"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Conv", ["pooled", "w2"], ["coarse"], pads=[1] * 4),
        helper.make_node("Resize", ["coarse", "", "twice"], ["enlarged"]),
        helper.make_node("Concat", ["fine", "enlarged"], ["both"], axis=1),
        helper.make_node("Conv", ["both", "w3"], ["logits"], pads=[1] * 4),
        helper.make_node("Sigmoid" if sigmoid else "Identity", ["logits"], ["edges"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, count, *size])]
        for name, count in (("pixels", bands), ("edges", channels))
    ]
    graph = helper.make_graph(nodes, "unet", *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in stated.items()})
    onnx.save(model, path)
    return path
