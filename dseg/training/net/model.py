"""The contour network: a MobileNetV2 encoder cut at stride 16, and a narrow decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

BACKBONE = "timm/mobilenetv2_100.ra_in1k"
BACKBONE_MEAN = (0.485, 0.456, 0.406)
BACKBONE_DEVIATION = (0.229, 0.224, 0.225)
# Channels, blocks and first stride of each encoder stage, as the backbone has them.
STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1))


def convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if size > 1 else "linear")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


class InvertedResidual(nn.Module):
    """Widen, filter each channel, narrow. The first block does not widen."""

    def __init__(self, inputs: int, outputs: int, stride: int, widen: bool) -> None:
        super().__init__()
        width = inputs * 6 if widen else inputs
        self.widen = convolution(inputs, width, 1) if widen else None
        self.filter = convolution(width, width, 3, stride, groups=width)
        self.narrow = convolution(width, outputs, 1)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        wide = features if self.widen is None else functional.relu6(self.widen(features))
        narrow = self.narrow(functional.relu6(self.filter(wide)))
        return features + narrow if self.residual else narrow


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(3, 32, 3, 2)
        self.stages = nn.ModuleList()
        inputs = 32
        for outputs, count, stride in STAGES:
            blocks = []
            for index in range(count):
                blocks.append(InvertedResidual(inputs, outputs, 1 if index else stride, bool(self.stages)))
                inputs = outputs
            self.stages.append(nn.Sequential(*blocks))

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [functional.relu6(self.stem(image))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features


class Refinement(nn.Module):
    """Double the resolution, add the encoder's detail there, and filter."""

    def __init__(self, detail: int, *widths: int) -> None:
        super().__init__()
        self.lateral = convolution(detail, widths[0], 1)
        self.filters = nn.ModuleList(convolution(a, b, 3) for a, b in pairwise(widths))
        with torch.no_grad():
            self.lateral.weight *= 0.3

    def forward(self, coarse: Tensor, detail: Tensor) -> Tensor:
        features = functional.interpolate(coarse, scale_factor=2.0, mode="bilinear") + self.lateral(detail)
        for layer in self.filters:
            features = layer(functional.relu(features))
        return features


class ContourNetwork(nn.Module):
    """Map (batch, 3, y, x) values in 0..255 to (batch, 4, y / 2, x / 2) sub-pixel boundary logits.

    Sides are multiples of 16. No layer normalises, so an output depends on a bounded window only.
    """

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.context = convolution(96, 48, 1)
        self.middle = convolution(64, 48, 1)
        self.eighth = Refinement(32, 48, 32)
        self.quarter = Refinement(24, 32, 32, 16)
        self.half_size = Refinement(32, 16, 16, 4)
        with torch.no_grad():
            self.context.weight *= 0.3
            self.middle.weight *= 0.3
            last = self.half_size.filters[-1]
            last.weight *= 0.1
            last.bias -= 2.0

    def forward(self, image: Tensor) -> Tensor:
        mean = 255 * torch.tensor(BACKBONE_MEAN).view(1, 3, 1, 1)
        gain = 1 / (255 * torch.tensor(BACKBONE_DEVIATION).view(1, 3, 1, 1))
        half, _, quarter, eighth, middle, context = self.encoder((image - mean) * gain)
        features = self.context(context) + self.middle(middle)
        return self.half_size(self.quarter(self.eighth(features, eighth), quarter), half)


def load_backbone(encoder: Encoder) -> None:
    """Start the encoder from ImageNet classification weights, folding their batch norms in."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
    names = [("conv_stem", "bn1")]
    for stage, (_, count, _) in enumerate(STAGES):
        layers = ("conv_pw", "conv_dw", "conv_pwl") if stage else ("conv_dw", "conv_pw")
        for block in range(count):
            prefix = f"blocks.{stage}.{block}"
            names += [(f"{prefix}.{name}", f"{prefix}.bn{n}") for n, name in enumerate(layers, 1)]
    convolutions = [layer for layer in encoder.modules() if isinstance(layer, nn.Conv2d)]
    for layer, (name, norm) in zip(convolutions, names, strict=True):
        weight, bias = nn.utils.fuse_conv_bn_weights(
            weights[f"{name}.weight"],
            None,
            weights[f"{norm}.running_mean"],
            weights[f"{norm}.running_var"],
            1e-5,
            weights[f"{norm}.weight"],
            weights[f"{norm}.bias"],
        )
        layer.load_state_dict({"weight": weight, "bias": bias})
