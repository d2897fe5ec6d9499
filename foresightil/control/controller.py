"""The controller that a robot's own code calls."""

from collections import deque
from pathlib import Path
from typing import Self

import numpy as np
import torch

from foresightil.bundle.finding import find_bundle
from foresightil.bundle.parts import Bundle
from foresightil.control.decider import Decider, Decision, Session
from foresightil.errors import SettingsError
from foresightil.models.device import pick_device
from foresightil.settings import GateSettings, PlannerSettings, validate
from foresightil.spec import MODES, Mode, Observation, RobotSpec


class Controller:
    def __init__(
        self,
        bundle: Bundle,
        mode: Mode | None = None,
        *,
        candidates: int | None = None,
        horizon: int | None = None,
        fraction: float | None = None,
    ) -> None:
        if mode is not None and mode not in MODES:
            raise SettingsError(f"mode is {mode!r}. Choose {', '.join(MODES)}.")
        calibration = bundle.calibration
        planner = calibration.planner.model_dump() | _given(candidates=candidates, horizon=horizon)
        gate = validate(GateSettings, {"fraction": calibration.fraction} | _given(fraction=fraction), "these options")
        self.bundle = bundle
        self.fraction = gate.fraction
        self.decider = Decider(
            bundle.encoder,
            bundle.policy,
            bundle.lookahead,
            mode or calibration.default_mode,
            validate(PlannerSettings, planner, "these options"),
            calibration.threshold(gate.fraction),
        )
        self.decision: Decision | None = None
        self._session: Session | None = None
        self._pending: deque[np.ndarray] = deque()

    @classmethod
    def from_pretrained(
        cls,
        path: str | Path,
        mode: Mode | None = None,
        *,
        revision: str | None = None,
        candidates: int | None = None,
        horizon: int | None = None,
        fraction: float | None = None,
        device: str | torch.device | None = None,
    ) -> Self:
        """Load a bundle's folder, or a Hub id at `revision`, which is by default its newest version.

        Without `mode`, it runs in the mode that its own evidence supports.
        """
        bundle = Bundle.load(find_bundle(path, revision), pick_device(device))
        return cls(bundle, mode, candidates=candidates, horizon=horizon, fraction=fraction)

    @property
    def spec(self) -> RobotSpec:
        return self.bundle.encoder.config.spec

    @property
    def mode(self) -> Mode:
        return self.decider.mode

    def reset(self, seed: int | None = None, *, goal: Observation | None = None, task: str | None = None) -> None:
        """Start an episode, aiming at a goal observation, a task's goal, or by default the bundle's only one."""
        self._session = self.decider.start(seed, task, goal)
        self.decision = None
        self._pending.clear()

    def decide(self, observation: Observation) -> Decision:
        """Decide now. The caller executes all of `actions` before deciding again."""
        self._session = self._session or self.decider.start(None)
        self.decision = self.decider.decide([observation], [self._session])[0]
        self._pending.clear()
        return self.decision

    def select_action(self, observation: Observation) -> np.ndarray:
        """The action for this control step. It decides when the last decision's actions have run out."""
        if self._pending:
            self.spec.check(observation)
        else:
            self._pending.extend(self.decide(observation).actions.copy())
        return self._pending.popleft()


def _given(**options: float | None) -> dict[str, float]:
    return {key: np.asarray(value).tolist() for key, value in options.items() if value is not None}
