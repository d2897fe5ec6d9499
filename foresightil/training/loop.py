"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from foresightil.errors import TrainingError
from foresightil.models.device import has_bfloat16
from foresightil.progress import track
from foresightil.settings import Training
from foresightil.training.optimiser import Soap

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7
MAX_PASSES = 200
"""Passes over the data beyond which more steps only memorise it."""
CURVE_POINTS = 40


@dataclass
class Trainer:
    """Trains the networks of one stage, and keeps their loss curves."""

    section: str
    device: torch.device
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)

    @staticmethod
    def steps(settings: Training, samples: int) -> int:
        return min(settings.steps, max(2 * WARM_UP_STEPS, math.ceil(MAX_PASSES * samples / settings.batch)))

    def fit(self, name: str, network: nn.Module, loss: Callable[[], Tensor], settings: Training, samples: int) -> None:
        steps = self.steps(settings, samples)
        optimiser = Soap(network.requires_grad_().parameters(), settings.weight_decay)
        precision = torch.autocast(self.device.type, torch.bfloat16, enabled=has_bfloat16(self.device))
        curve, recent = self.curves.setdefault(name, []), []
        for step in track(range(1, steps + 1), name):
            with precision:
                value = loss()
            recent.append(value.item())
            self._require_finite(math.isfinite(recent[-1]), name, step)
            value.backward()
            schedule = min(step / WARM_UP_STEPS, 1, (steps + 1 - step) / (DECAY_SHARE * steps))
            optimiser.step(settings.learning_rate * schedule)
            if step % math.ceil(steps / CURVE_POINTS) == 0:
                curve.append((step, math.fsum(recent) / len(recent)))
                recent.clear()
        network.requires_grad_(False)
        self._require_finite(bool(loss().isfinite()), name, steps)

    def _require_finite(self, finite: bool, name: str, step: int) -> None:
        if not finite:
            raise TrainingError(
                f"Training diverged: the loss of the {name} turned NaN or infinite at step {step}. "
                f"Lower {self.section}.learning_rate."
            )


def pick(values: Tensor, count: int) -> Tensor:
    """Random rows, with replacement."""
    return values[torch.randint(len(values), (count,), device=values.device)]
