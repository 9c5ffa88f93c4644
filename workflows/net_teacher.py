"""A slow network on DINOv2's features, which draws the boundaries of photographs for the shipped one to learn."""

import logging

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler
from transformers import AutoModel

from dseg.training.net import colours
from dseg.training.net.fit import trained_parameters
from dseg.training.net.model import STRIDE, ContourNetwork, load_backbone, normalised

log = logging.getLogger("dseg.teacher")

TRANSFORMER = "facebook/dinov2-base"
DEPTHS = (3, 6, 9, 12)  # the layers whose features are used
PATCH = 14
WIDTH = 192
STEPS = 4500
RATE = 1.2e-3
ZOOMS = (0.7, 1.25)
CROP = 288


def resized(planes, shape):
    return functional.interpolate(planes, tuple(shape), mode="bilinear", align_corners=False)


def on_stride(shape, zoom=1.0):
    """Return the sides nearest to a zoomed shape's that the network takes."""
    return [STRIDE * round(side * zoom / STRIDE) for side in shape]


def as_batch(pixels):
    return torch.from_numpy(np.array(pixels, np.float32))[None].contiguous(memory_format=torch.channels_last)


class Describer:
    """Gives the transformer's features of an image and of its mirror image, one for about every 16 x 16 pixels."""

    def __init__(self):
        self.transformer = AutoModel.from_pretrained(TRANSFORMER, dtype=torch.bfloat16)

    @torch.no_grad()
    def __call__(self, pixels):
        rows, columns = (side // STRIDE for side in on_stride(pixels.shape[1:]))
        image = normalised(resized(as_batch(pixels), (PATCH * rows, PATCH * columns))).bfloat16()
        states = self.transformer(torch.cat([image, image.flip(3)]), output_hidden_states=True).hidden_states
        patches = [functional.layer_norm(states[depth][:, 1:], states[depth].shape[2:]) for depth in DEPTHS]
        return torch.cat(patches, 2).unflatten(1, (rows, columns)).permute(0, 3, 1, 2)


class Teacher(nn.Module):
    """The contour network, whose decoder is also given the transformer's features. These are not trained."""

    def __init__(self, channels):
        super().__init__()
        self.network = ContourNetwork()
        load_backbone(self.network.encoder)
        self.network.encoder.requires_grad_(False)
        self.narrow = nn.Sequential(nn.Dropout(0.2), nn.Conv2d(channels, WIDTH, 1), nn.GELU())
        self.mix = nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.GELU())
        self.sixteenth = nn.Conv2d(WIDTH, 96, 1)
        self.eighth = nn.Sequential(nn.Conv2d(WIDTH, 4 * 64, 1), nn.PixelShuffle(2))

    def forward(self, image, description, window=(slice(None), slice(None))):
        """Return boundary logits in a window, which is given in steps of the stride."""
        network = self.network
        meaning = resized(self.narrow(description), (side // STRIDE for side in image.shape[2:]))
        meaning = (meaning + self.mix(meaning))[..., *window]
        half, _, quarter, eighth, middle, context = network.encoder(normalised(image[..., *in_pixels(window)]))
        features = network.context(context) + network.middle(middle) + self.sixteenth(meaning)
        features = network.eighth(features, eighth) + self.eighth(meaning)
        return functional.pixel_shuffle(network.half_size(network.quarter(features, quarter), half)[:, :4].float(), 2)

    @torch.no_grad()
    def shares(self, pixels, descriptions):
        """Return the share of people expected to draw a boundary at each pixel, as a mean over several views."""
        views = []
        for mirrored in (0, 1):
            for zoom in (0.8, 1.0, 1.2):
                image = resized(as_batch(pixels), on_stride(pixels.shape[1:], zoom))
                with torch.autocast("cpu", torch.bfloat16):
                    logits = self(image.flip(3) if mirrored else image, descriptions[mirrored, None])
                views.append(resized(logits.flip(3) if mirrored else logits, pixels.shape[1:]).sigmoid())
        return torch.cat(views).mean(0)[0].numpy()


def in_pixels(window):
    return tuple(span if span.start is None else slice(STRIDE * span.start, STRIDE * span.stop) for span in window)


def loss_on(teacher, pixels, descriptions, shares, random):
    """Return the cross-entropy on a random view of one photograph."""
    bands = colours.as_photograph(pixels / np.float32(255), random).clip(0, 1) * 255
    shape = on_stride(shares.shape, np.exp(random.uniform(*np.log(ZOOMS))))
    layers = resized(as_batch([*np.broadcast_to(bands, pixels.shape), shares]), shape)
    mirrored = int(random.integers(2))
    layers = layers.flip(3) if mirrored else layers
    starts = [int(random.integers(max(side - CROP, 0) // STRIDE + 1)) for side in shape]
    window = tuple(slice(start, start + CROP // STRIDE) for start in starts)
    with torch.autocast("cpu", torch.bfloat16):
        logits = teacher(layers[:, :3], descriptions[mirrored, None], window)
    return functional.binary_cross_entropy_with_logits(logits, layers[:, 3:, *in_pixels(window)])


def trained_teacher(photographs, steps=STEPS):
    """Return a teacher trained on (pixels, descriptions, shares of people) triples."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    teacher = Teacher(photographs[0][1].shape[1]).to(memory_format=torch.channels_last)
    trained = trained_parameters(teacher)
    optimiser = torch.optim.AdamW(trained, RATE, betas=(0.9, 0.99), weight_decay=0.1, fused=True)
    schedule = lr_scheduler.OneCycleLR(
        optimiser, RATE, steps, pct_start=0.04, anneal_strategy="linear", cycle_momentum=False
    )
    losses = []
    for step in range(1, steps + 1):
        loss = loss_on(teacher, *photographs[random.integers(len(photographs))], random)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(trained, 0.5, foreach=True)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            log.info("teacher's step %d of %d, loss %.4f", step, steps, np.mean(losses[-500:]))
    return teacher.eval()
