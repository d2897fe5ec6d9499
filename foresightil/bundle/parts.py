"""What a bundle holds, once loaded."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from foresightil.bundle.goals import GOALS, NamedGoals
from foresightil.bundle.layout import CALIBRATION, POLICIES, REMEDY, BundleFiles
from foresightil.errors import BundleError, ForesightError
from foresightil.files import CONFIG, WEIGHTS
from foresightil.models.base import Config, Model
from foresightil.models.benefit import Benefit
from foresightil.models.encoder import Encoder
from foresightil.models.fusion import Fusion, fused
from foresightil.models.outcome import Outcome
from foresightil.models.policy import Policy
from foresightil.models.uncertainty import Uncertainty
from foresightil.models.value import Value
from foresightil.models.world_model import WorldModel
from foresightil.settings import PlannerSettings, Signal
from foresightil.spec import Mode


@dataclass(frozen=True)
class Lookahead:
    """The models that judge the policy's actions."""

    world_model: WorldModel
    value: Value
    uncertainty: Uncertainty | None = None
    """This and `benefit` are the gate's, which a controller that always plans does without."""
    outcome: Outcome | None = None
    benefit: Benefit | None = None


class Curve(Config):
    """The gate's threshold at evenly spaced planned fractions from 0 to 1."""

    thresholds: list[float]

    def threshold(self, fraction: float) -> float:
        if fraction in (0, 1):
            return 0.0 if fraction else math.inf
        return float(np.interp(fraction, np.linspace(0, 1, len(self.thresholds)), self.thresholds))


class Calibration(Curve):
    fraction: float
    signal: Signal = "error"
    accumulate: bool = False
    planner: PlannerSettings
    simulator: str | None
    """Where the curve was measured in closed loop, or None for held-out episodes."""
    default_mode: Mode
    reason: str
    """The evidence for `default_mode`."""


@dataclass(frozen=True)
class Bundle:
    encoder: Encoder
    policy: Policy | Fusion
    lookahead: Lookahead
    calibration: Calibration
    goals: dict[str, Tensor]
    """The latents of those that the user named."""
    id: str
    """A hash of its files, as `audit` and `pull --list` show it."""

    @classmethod
    def load(cls, files: BundleFiles, device: torch.device) -> Self:
        parts = files.read_all()

        @contextmanager
        def naming(part: str) -> Iterator[None]:
            try:
                yield
            except (ForesightError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
                raise BundleError(f"{part} in the bundle {files.title} cannot be loaded: {error} {REMEDY}") from None

        def model[M: Model](kind: type[M], folder: str) -> M:
            with naming(folder):
                return kind.from_bytes(parts[f"{folder}/{CONFIG}"], parts[f"{folder}/{WEIGHTS}"], device)

        def optional[M: Model](kind: type[M], folder: str) -> M | None:
            return model(kind, folder) if f"{folder}/{CONFIG}" in parts else None

        with naming(CALIBRATION):
            calibration = Calibration.model_validate_json(parts[CALIBRATION])
        with naming(GOALS):
            named = NamedGoals.validate_json(parts[GOALS])
            goals = {name: torch.tensor(goal.latent, device=device) for name, goal in named.items()}
        policies = [model(Policy, f"{POLICIES}/{name}") for name in files.policies]
        with naming(POLICIES):
            policy = fused(policies)
        return cls(
            model(Encoder, "encoder"),
            policy,
            Lookahead(
                model(WorldModel, "world_model"),
                model(Value, "value"),
                model(Uncertainty, "uncertainty"),
                optional(Outcome, "outcome"),
                (model if calibration.signal == "benefit" else optional)(Benefit, "benefit"),
            ),
            calibration,
            goals,
            files.id,
        )
