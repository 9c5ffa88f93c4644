"""The training loop: seeded, checkpointed and resumable."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from dseg.errors import DsegError
from dseg.training.net import crops
from dseg.training.net.model import ContourNetwork

log = logging.getLogger(__name__)

CHECKPOINT_STEPS = 200
WARM_UP_STEPS = 100
AVERAGED_SHARE = 0.12


@dataclass(frozen=True)
class Recipe:
    """Everything that decides the trained weights; a checkpoint of another recipe is refused."""

    steps: int
    origin: str
    seed: int = 0
    pace: float = 1.0  # scales both learning rates
    batch: int = 3
    encoder_rate: float = 3e-3
    decoder_rate: float = 1.2e-2
    boundary_weight: float = 2.0
    generated_share: float = 0.05


class Gain(nn.Module):
    """Learn each filter relative to its first size, since folded batch norms differ a thousandfold."""

    gain: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("gain", weight.detach().square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-8)

    def forward(self, unit: Tensor) -> Tensor:
        return unit * self.gain

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.gain


def boundary_loss(logits: Tensor, target: Tensor, weight: Tensor, boundary_weight: float) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        functional.pixel_shuffle(logits, 2), target, weight, pos_weight=torch.tensor(boundary_weight)
    )


def optimiser_for(network: ContourNetwork, recipe: Recipe) -> torch.optim.Optimizer:
    groups = []
    for name, parameter in network.named_parameters():
        rate = recipe.pace * (recipe.encoder_rate if name.startswith("encoder") else recipe.decoder_rate)
        groups.append({"params": [parameter], "peak": rate if parameter.ndim > 1 else rate / 6})
    return torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)


def fit(network: ContourNetwork, sheets: Sequence[Tensor], recipe: Recipe, checkpoint: Path) -> None:
    """Train `network` in place, ending on a moving average of its weights."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    for layer in layers:
        parametrize.register_parametrization(layer, "weight", Gain(layer.weight))
    optimiser = optimiser_for(network, recipe)
    parameters = list(network.parameters())
    average = [parameter.detach().clone() for parameter in parameters]
    done = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        if state["recipe"] != asdict(recipe):
            raise DsegError(f"{checkpoint} comes from other data or settings; delete it to start again")
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        average, done = state["average"], state["done"]
        log.info("resuming at step %d", done)

    losses = []
    for step in range(done, recipe.steps):
        schedule = min(1, (step + 1) / WARM_UP_STEPS) * (0.525 + 0.475 * math.cos(math.pi * step / recipe.steps))
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * schedule
        random = np.random.default_rng([recipe.seed, step])
        images, target, weight = crops.batch(sheets, recipe.batch, recipe.generated_share, random)
        loss = boundary_loss(network(images), target, weight, recipe.boundary_weight)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        losses.append(loss.item())
        for averaged, parameter in zip(average, parameters, strict=True):
            averaged.lerp_(parameter.detach(), 1 / (1 + AVERAGED_SHARE * step))
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == recipe.steps:
            log.info("step %d of %d, loss %.4f", step + 1, recipe.steps, np.mean(losses))
            losses.clear()
            state = {"recipe": asdict(recipe), "done": step + 1, "average": average}
            state |= {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            unfinished = checkpoint.with_suffix(".partial")
            torch.save(state, unfinished)
            unfinished.replace(checkpoint)

    with torch.no_grad():
        for averaged, parameter in zip(average, parameters, strict=True):
            parameter.copy_(averaged)
    for layer in layers:
        parametrize.remove_parametrizations(layer, "weight")
