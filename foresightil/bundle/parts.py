"""What a bundle holds, once loaded."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from foresightil.bundle.layout import CALIBRATION, MODEL_FOLDERS, verify_bundle
from foresightil.files import read_json
from foresightil.models.base import Chunk, Config, Context, Model, Scores
from foresightil.models.encoder import Encoder
from foresightil.models.policy import Policy
from foresightil.models.uncertainty import Uncertainty
from foresightil.models.value import Value
from foresightil.models.world_model import WorldModel
from foresightil.settings import PlannerSettings
from foresightil.spec import Mode


@dataclass(frozen=True)
class Lookahead:
    """The models that judge the policy's actions."""

    world_model: WorldModel
    value: Value
    uncertainty: Uncertainty

    def expected_error(self, context: Context, chunk: Chunk) -> Scores:
        return self.uncertainty(context, chunk, self.world_model(context, chunk))


class Curve(Config):
    """The gate's threshold at evenly spaced planned fractions from 0 to 1."""

    thresholds: list[float]

    def threshold(self, fraction: float) -> float:
        if fraction in (0, 1):
            return 0.0 if fraction else math.inf
        return float(np.interp(fraction, np.linspace(0, 1, len(self.thresholds)), self.thresholds))


class Calibration(Curve):
    fraction: float
    planner: PlannerSettings
    simulator: str | None
    """Where the curve was measured in closed loop, or None for held-out episodes."""
    default_mode: Mode
    reason: str
    """The evidence for `default_mode`."""


@dataclass(frozen=True)
class Bundle:
    encoder: Encoder
    policy: Policy
    lookahead: Lookahead
    calibration: Calibration

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        verify_bundle(folder)

        def model[M: Model](kind: type[M], name: str) -> M:
            return kind.load(folder / MODEL_FOLDERS[name], device)

        return cls(
            model(Encoder, "encoder"),
            model(Policy, "policy"),
            Lookahead(model(WorldModel, "world_model"), model(Value, "value"), model(Uncertainty, "uncertainty")),
            Calibration.model_validate(read_json(folder / CALIBRATION)),
        )
