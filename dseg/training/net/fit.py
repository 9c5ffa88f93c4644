"""The training loop: seeded, checkpointed and resumable."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from torch.optim import lr_scheduler, swa_utils

from dseg.errors import DsegError
from dseg.training.net.crops import Batch, TrainingSet, batch_of
from dseg.training.net.model import ContourNetwork, convolutions

log = logging.getLogger(__name__)

CHECKPOINT_STEPS = 200
WARM_UP_STEPS = 50
AVERAGED_SHARE = 0.06  # of the steps so far, that the moving average of the weights spans
FOREGROUND_WEIGHT = 0.5


@dataclass(frozen=True)
class Recipe:
    """Everything that decides the trained weights; a checkpoint of another recipe is refused."""

    steps: int
    origin: str  # a digest of the data and the starting weights
    seed: int = 0
    batch: int = 3
    rate: float = 3e-3  # relative to the size of each filter
    last_rate: float = 1e-4  # the rate falls linearly to this
    encoder_pace: float = 0.6
    threads: int = 1  # each draws a batch of its own for every step


class RelativeFilters(nn.Module):
    """Learn filters as the rows of a matrix, each relative to its first size: folded batch norms differ widely."""

    size: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.shape = weight.shape
        self.register_buffer("size", weight.detach().flatten(1).square().mean(1, keepdim=True).sqrt() + 1e-8)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows * self.size).view(self.shape)

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight.flatten(1) / self.size


def loss_of(logits: Tensor, batch: Batch) -> Tensor:
    """Return the cross-entropy of boundary and foreground."""
    logits = functional.pixel_shuffle(logits.float(), 2)
    losses = functional.binary_cross_entropy_with_logits(logits, batch.targets, batch.weights, reduction="none")
    return losses[:, 0].mean() + FOREGROUND_WEIGHT * losses[:, 1].mean()


def trained_parameters(network: nn.Module) -> list[nn.Parameter]:
    """Return the parameters that are not held fixed."""
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def gradients_on(
    network: ContourNetwork, sets: Sequence[TrainingSet], size: int, seed: Sequence[int]
) -> tuple[float, tuple[Tensor, ...]]:
    """Return the loss on a random batch, and its gradient for each trained parameter."""
    batch = batch_of(sets, size, np.random.default_rng(seed))
    # Without instructions for it, bfloat16 is many times slower than float32.
    with torch.autocast("cpu", torch.bfloat16, enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16"))):
        logits = network(batch.images)
    loss = loss_of(logits, batch)
    return loss.item(), torch.autograd.grad(loss, trained_parameters(network))


def optimisers_for(network: ContourNetwork, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Return Muon for the filters that mix channels, and Adam for the other filters and the biases."""
    mixing: list[dict[str, Any]] = []
    others: list[dict[str, Any]] = []
    for name, layer in convolutions(network).items():
        rate = recipe.rate * (recipe.encoder_pace if name.startswith("encoder") else 1)
        filters: Any = layer.parametrizations
        (mixing if layer.groups == 1 else others).append({"params": [filters.weight.original], "lr": rate})
        others.append({"params": [layer.bias], "lr": rate / 6})
    return [
        torch.optim.Muon(mixing, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, betas=(0.9, 0.99), fused=True),
    ]


def recent_mean(mean: Tensor, latest: Tensor, count: Tensor | int) -> Tensor:
    """Update a moving average whose span grows with the number of steps."""
    return mean.lerp(latest, 1 / (1 + AVERAGED_SHARE * int(count)))


def fit(network: ContourNetwork, sets: Sequence[TrainingSet], recipe: Recipe, checkpoint: Path) -> None:
    """Train `network` in place, ending on a moving average of its weights."""
    for layer in convolutions(network).values():
        parametrize.register_parametrization(layer, "weight", RelativeFilters(layer.weight))

    def pace(step: int) -> float:
        fallen = (1 - recipe.last_rate / recipe.rate) * step / recipe.steps
        return min(1, (step + 1) / WARM_UP_STEPS) * (1 - fallen)

    optimisers = optimisers_for(network, recipe)
    schedules = [lr_scheduler.LambdaLR(optimiser, pace) for optimiser in optimisers]
    average = swa_utils.AveragedModel(network, avg_fn=recent_mean)
    parts: list[Any] = [network, average, *optimisers, *schedules]
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        if saved["recipe"] != asdict(recipe):
            raise DsegError(f"{checkpoint} comes from other data or settings; delete it to start again")
        for part, state in zip(parts, saved["parts"], strict=True):
            part.load_state_dict(state)
        log.info("resuming at step %d", average.n_averaged)

    losses: list[float] = []
    with ThreadPoolExecutor(recipe.threads, initializer=torch.set_flush_denormal, initargs=(True,)) as pool:
        for step in range(int(average.n_averaged), recipe.steps):
            seeds = [(recipe.seed, step, thread) for thread in range(recipe.threads)]
            found, gradients = zip(*pool.map(partial(gradients_on, network, sets, recipe.batch), seeds), strict=True)
            for parameter, *shares in zip(trained_parameters(network), *gradients, strict=True):
                parameter.grad = sum(shares) / recipe.threads
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            for stepper in (*optimisers, *schedules):
                stepper.step()
            average.update_parameters(network)
            losses += found
            if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == recipe.steps:
                log.info("step %d of %d, loss %.4f", step + 1, recipe.steps, np.mean(losses))
                losses.clear()
                unfinished = checkpoint.with_suffix(".partial")
                torch.save({"recipe": asdict(recipe), "parts": [part.state_dict() for part in parts]}, unfinished)
                unfinished.replace(checkpoint)

    network.zero_grad()
    network.load_state_dict(average.module.state_dict())
    for layer in convolutions(network).values():
        parametrize.remove_parametrizations(layer, "weight")
