"""The contour network: a widened MobileNetV2 encoder cut at stride 16, and a decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

BACKBONE = "timm/mobilenetv2_100.ra_in1k"
BACKBONE_MEAN = (0.485, 0.456, 0.406)
BACKBONE_DEVIATION = (0.229, 0.224, 0.225)
STRIDE = 16
# Channels, blocks and first stride of each encoder stage. The backbone's last two have 64 and 96 channels.
STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (80, 4, 2), (128, 3, 1))


def convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    """Return a padded convolution whose first outputs are as large as its inputs."""
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if size > 1 else "linear")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def convolutions(network: nn.Module) -> dict[str, nn.Conv2d]:
    """Return every convolution by its name, in the order in which they were made."""
    return {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d)}


def normalised(image: Tensor) -> Tensor:
    """Scale values in 0..255 as networks trained on ImageNet expect."""
    mean = 255 * torch.tensor(BACKBONE_MEAN).view(1, 3, 1, 1)
    gain = 1 / (255 * torch.tensor(BACKBONE_DEVIATION).view(1, 3, 1, 1))
    return (image - mean) * gain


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
        wide = features if self.widen is None else functional.relu6(self.widen(features), inplace=True)
        if self.filter.stride == (1, 1) or not wide.requires_grad:
            filtered = self.filter(wide)
        else:
            # In bfloat16, the gradient of a strided filter of single channels is twenty times slower.
            with torch.autocast("cpu", enabled=False):
                filtered = self.filter(wide.float()).to(wide.dtype)
        narrow = self.narrow(functional.relu6(filtered, inplace=True))
        return features + narrow if self.residual else narrow


class Encoder(nn.Module):
    """Return the features after the first convolution and after each stage."""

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

    def fix_finest_layers(self) -> None:
        """Stop training the layers down to quarter size. They barely change, and take a third of each step."""
        for part in (self.stem, *self.stages[:2]):
            part.requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [functional.relu6(self.stem(image), inplace=True)]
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
    """Map (batch, 3, y, x) values in 0..255 to (batch, 8, y / 2, x / 2) logits.

    They are the boundary at the four pixels of each 2 x 2 square, and then the foreground there.
    Sides are multiples of 16. No layer normalises, so an output depends on a bounded window only.
    """

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.context = convolution(128, 96, 1)
        self.middle = convolution(80, 96, 1)
        self.eighth = Refinement(32, 96, 64)
        self.quarter = Refinement(24, 64, 48, 32)
        self.half_size = Refinement(32, 32, 16, 8)
        with torch.no_grad():
            self.context.weight *= 0.3
            self.middle.weight *= 0.3
            last = self.half_size.filters[-1]
            last.weight *= 0.1
            last.bias[:4] -= 2.0

    def forward(self, image: Tensor) -> Tensor:
        half, _, quarter, eighth, middle, context = self.encoder(normalised(image))
        features = self.context(context) + self.middle(middle)
        return self.half_size(self.quarter(self.eighth(features, eighth), quarter), half)


@torch.no_grad()
def load_widened(layer: nn.Conv2d, weight: Tensor, bias: Tensor) -> None:
    """Load a convolution that may be narrower. Its outputs stay as they were, and new ones start at random."""
    assert layer.bias is not None
    outputs, inputs = weight.shape[:2]
    layer.weight *= weight.flatten(1).norm(dim=1).median() / layer.weight.flatten(1).norm(dim=1).median()
    layer.weight[:outputs] = 0
    layer.weight[:outputs, :inputs] = weight
    layer.bias[:outputs] = bias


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
    for layer, (name, norm) in zip(convolutions(encoder).values(), names, strict=True):
        weight, bias = nn.utils.fuse_conv_bn_weights(
            weights[f"{name}.weight"],
            None,
            weights[f"{norm}.running_mean"],
            weights[f"{norm}.running_var"],
            1e-5,
            weights[f"{norm}.weight"],
            weights[f"{norm}.bias"],
        )
        load_widened(layer, weight, bias)
