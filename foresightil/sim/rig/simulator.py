"""The two-arm rig as a simulator: joint targets in, joints and three cameras out."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from foresightil.errors import ForesightError
from foresightil.sim.interface import Simulator
from foresightil.sim.mujoco_cameras import Lighting, shared_cameras
from foresightil.sim.rig.demonstrator import RigDemonstrator
from foresightil.sim.rig.scene import SPEC
from foresightil.sim.rig.table import Table
from foresightil.spec import STATE, Observation

HOLD_STEPS = SPEC.steps(0.5)
"""For so long, every stage must stay done."""


class Rig(Simulator):
    max_steps = SPEC.steps(24)
    figure_titles: ClassVar[dict[str, str]] = {"score": "score (stages done / 3)", "success": "success"}

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = np.random.default_rng(seed)
        self.table, self.lighting = Table(rng), Lighting.random(rng)
        self._held = 0
        self._script: RigDemonstrator | None = None

    @property
    def done(self) -> bool:
        """A demonstration goes on past success, until the arms are home and have rested."""
        return (self._script.finished or self.steps >= self.max_steps) if self._script else super().done

    def observe(self) -> Observation:
        images = {key: self._take(key.rpartition(".")[2], *size) for key, size in SPEC.cameras.items()}
        return {**images, STATE: self.table.joints()}

    def step(self, action: np.ndarray) -> None:
        if np.shape(action) != (SPEC.action_size,) or not np.isfinite(action).all():
            raise ForesightError(f"An action of the rig is {SPEC.action_size} finite joint targets, not {action}.")
        self.table.advance(action)
        self._held = self._held + 1 if all(self.table.stages()) else 0
        self.succeeded = self._held >= HOLD_STEPS
        self.steps += 1

    def figures(self) -> dict[str, float]:
        return {"score": float(np.mean(self.table.stages())), "success": float(self.succeeded)}

    def picture(self, size: int) -> np.ndarray:
        return self._take("onlooker", size, size)

    def demonstrator(self, rng: np.random.Generator, sloppy: bool = False) -> Callable[[], np.ndarray]:
        self._script = RigDemonstrator(self.table, rng, sloppy)
        return self._script.act

    def _take(self, camera: str, height: int, width: int) -> np.ndarray:
        return shared_cameras(self.table.model).take(self.table.data, self.lighting, camera, height, width)
