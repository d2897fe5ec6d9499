"""Diffusion on a cosine schedule, sampled by DDPM (Ho et al., 2020) or DDIM (Song et al., 2021).

The network predicts `v = signal * noise - spread * clean`. A predicted noise would be divided by a signal near 0 in the
first step, which only clipping makes safe, and standardised chunks have no bounds to clip to.
Tests hold the schedule and the steps to those of diffusers.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from foresightil.settings import NOISE_LEVELS, Sampler

OFFSET, LEAST_KEPT = 0.008, 0.001

type Code = Float[Tensor, "batch components"]
"""A chunk's principal components, or the noise that they come from."""
type Denoiser = Callable[[Code, Tensor | float], Code]
"""From a noisy code and its time to `v`. As in a flow, time runs from 0 at pure noise to 1."""


class Step(NamedTuple):
    """The next code is a weighted sum of this one, its `v` and fresh noise."""

    time: float
    of_code: float
    of_prediction: float
    of_noise: float


@cache
def signal_shares() -> tuple[float, ...]:
    """The clean code's share of the variance at each level of noise, from 1 at level 0."""
    angles = (math.pi / 2 * (level / NOISE_LEVELS + OFFSET) / (1 + OFFSET) for level in range(NOISE_LEVELS + 1))
    kept = (max((math.cos(after) / math.cos(before)) ** 2, LEAST_KEPT) for before, after in pairwise(angles))
    return tuple(accumulate(kept, mul, initial=1.0))


@cache
def reverse_steps(sampler: Sampler, count: int) -> tuple[Step, ...]:
    """Evenly spaced, from the highest level to none. DDPM is a DDIM that renews the posterior's share of the noise."""
    steps, shares = [], signal_shares()
    for level, lower in pairwise(round(NOISE_LEVELS * left / count) for left in range(count, -1, -1)):
        now, then = shares[level], shares[lower]
        renewed = (1 - then) / (1 - now) * (1 - now / then) if sampler == "ddpm" else 0
        signal, spread, of_clean, of_old_noise = map(math.sqrt, (now, 1 - now, then, 1 - then - renewed))
        of_code, of_prediction = of_clean * signal + of_old_noise * spread, of_old_noise * signal - of_clean * spread
        steps.append(Step(1 - level / NOISE_LEVELS, of_code, of_prediction, math.sqrt(renewed)))
    return tuple(steps)


def noises_needed(steps: tuple[Step, ...]) -> int:
    return 1 + sum(step.of_noise > 0 for step in steps)


def denoised(denoiser: Denoiser, noise: Tensor, steps: tuple[Step, ...]) -> Code:
    """`noise` is the code to start from, then that of each step which adds any."""
    noises = iter(noise.chunk(noises_needed(steps), dim=1))
    code = next(noises)
    for step in steps:
        code = torch.add(step.of_code * code, denoiser(code, step.time), alpha=step.of_prediction)
        if step.of_noise:
            code = code.add(next(noises), alpha=step.of_noise)
    return code


def denoising_loss(denoiser: Denoiser, clean: Code) -> Tensor:
    noise, level = torch.randn_like(clean), torch.randint(1, NOISE_LEVELS + 1, (len(clean), 1), device=clean.device)
    share = clean.new_tensor(signal_shares())[level]
    signal, spread = share.sqrt(), (1 - share).sqrt()
    predicted = denoiser(signal * clean + spread * noise, 1 - level / NOISE_LEVELS)
    return F.mse_loss(predicted, signal * noise - spread * clean)
