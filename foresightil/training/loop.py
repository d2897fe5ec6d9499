"""The one training loop."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from foresightil.errors import TrainingError
from foresightil.models.device import has_bfloat16, random_state, repeatable, set_random_state
from foresightil.progress import console, track
from foresightil.settings import Training
from foresightil.training.checkpoints import Checkpoints
from foresightil.training.optimiser import Soap
from foresightil.training.view_table import Room

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7
MAX_PASSES = 200
"""Passes over the data beyond which more steps only memorise it."""
CURVE_POINTS = 40
MAX_AT_ONCE = 30_000
WARM_STEPS, WARM_RATE = 0.25, 0.5
"""A warm start's shares of the steps and of the learning rate."""
TRAINED = "trained.safetensors"
"""Every network as its training left it, with those that only served training. A warm start goes on from these."""


@dataclass
class Trainer:
    """Trains the networks of one stage, and keeps their loss curves."""

    section: str
    device: torch.device
    room: Room = field(default_factory=Room)
    checkpoints: Checkpoints | None = None
    parent: Path | None = None
    """The folder of the model that a warm start goes on from."""
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    progress: float = 0
    """From 0 to 1 over the training in hand. A warm start is at 1 throughout."""
    _trained: dict[str, Tensor] = field(default_factory=dict)

    def steps(self, settings: Training, samples: int, kept: bool = True) -> int:
        steps = min(settings.steps, max(2 * WARM_UP_STEPS, math.ceil(MAX_PASSES * samples / settings.batch)))
        return math.ceil(WARM_STEPS * steps) if self.parent and kept else steps

    def fit(
        self,
        name: str,
        network: nn.Module,
        loss: Callable[[], Tensor],
        settings: Training,
        samples: int,
        kept: bool = True,
    ) -> None:
        """A network that is not `kept` is trained only to be checked, so it must not inherit what others saw."""
        steps, warm = (
            self.steps(settings, samples, kept),
            kept and self._inherit(name, dict(network.named_parameters())),
        )
        optimiser = Soap(network.requires_grad_().parameters(), settings.weight_decay)
        precision = torch.autocast(self.device.type, torch.bfloat16, enabled=has_bfloat16(self.device))
        losses = self._resume(name, network, optimiser)
        for step in track(range(len(losses) + 1, steps + 1), name):
            self.progress = 1 if warm else step / steps
            with repeatable(self.device):
                with precision:
                    value = loss()
                value.backward()
            schedule = min(step / WARM_UP_STEPS, 1, (steps + 1 - step) / (DECAY_SHARE * steps))
            optimiser.step(settings.learning_rate * schedule * (WARM_RATE if warm else 1))
            losses.append(value.item())  # last, since it waits for a GPU
            self._require_finite(math.isfinite(losses[-1]), name, step)
            if self.checkpoints and self.checkpoints.due(step == steps):
                state = {"network": network.state_dict(), "optimiser": optimiser.state(), "losses": losses}
                self.checkpoints.save(name, state | {"random": random_state(self.device)})
        network.requires_grad_(False)
        self._require_finite(bool(loss().isfinite()), name, steps)
        span = math.ceil(steps / CURVE_POINTS)
        self.curves[name] = [(end, math.fsum(losses[end - span : end]) / span) for end in range(span, steps + 1, span)]
        if kept:
            self.keep(name, network)

    def keep(self, name: str, network: nn.Module) -> None:
        """For a warm start to go on from."""
        self._trained |= {f"{name}/{key}": value.contiguous().clone() for key, value in network.state_dict().items()}

    def inherit_buffers(self, name: str, network: nn.Module, only: Collection[str] = ()) -> bool:
        return self._inherit(name, {key: each for key, each in network.named_buffers() if not only or key in only})

    def save_trained(self, folder: Path) -> None:
        if self._trained:
            (folder / TRAINED).write_bytes(save(self._trained))

    @torch.no_grad()
    def _inherit(self, name: str, tensors: dict[str, Tensor]) -> bool:
        if not self.parent:
            return False
        theirs = load((self.parent / TRAINED).read_bytes())
        for key, tensor in tensors.items():
            if (last := theirs.get(f"{name}/{key}")) is None or last.shape != tensor.shape:
                raise TrainingError(f"The last {name} has another shape, as after a second task. Run without --warm.")
            tensor.copy_(last)
        return True

    def _resume(self, name: str, network: nn.Module, optimiser: Soap) -> list[float]:
        """The loss of every step that is already done."""
        if not (state := self.checkpoints.load(name) if self.checkpoints else None):
            return []
        network.load_state_dict(state["network"])
        optimiser.resume(state["optimiser"], len(state["losses"]))
        set_random_state(self.device, state["random"])
        console.print(f"  Resuming the {name} after step {len(state['losses']):,}.")
        return state["losses"]

    def _require_finite(self, finite: bool, name: str, step: int) -> None:
        if not finite:
            raise TrainingError(
                f"Training diverged: the loss of the {name} turned NaN or infinite at step {step}. "
                f"Lower {self.section}.learning_rate."
            )


def pick(values: Tensor, count: int) -> Tensor:
    """Random rows, with replacement."""
    return values[torch.randint(len(values), (count,), device=values.device)]


def thinned(frames: Tensor, most: int = MAX_AT_ONCE) -> Tensor:
    """An even sample that is small enough to work on at once."""
    return frames[:: 1 + len(frames) // most]
