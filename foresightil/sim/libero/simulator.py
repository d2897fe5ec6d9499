"""An episode of LIBERO Goal, seen as openpi's and LeRobot's clients show it to a policy."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from robosuite.utils.transform_utils import quat2axisangle

from foresightil.errors import SettingsError
from foresightil.sim.interface import Simulator, Start
from foresightil.sim.libero.demonstrator import Demonstrator
from foresightil.sim.libero.scene import SIZE, SPEC, Scene, shared_scene
from foresightil.sim.libero.suite import TASKS
from foresightil.spec import STATE, Observation

CAMERAS = dict(zip(SPEC.cameras, ("agentview", "robot0_eye_in_hand"), strict=True))


class LiberoGoal(Simulator):
    max_steps = 300
    figure_titles: ClassVar[dict[str, str]] = {"score": "score (success)", "success": "success"}
    tasks = TASKS
    demonstrations = 150
    one_at_a_time = True
    memory_gb = 2.0

    def __init__(self, seed: int, task: str = TASKS[0], stored: int | None = None) -> None:
        if task not in TASKS:
            raise SettingsError(f"libero-goal has no task {task!r}. Choose from: {'; '.join(TASKS)}.")
        super().__init__(seed)
        self.seed, self.task = seed, task
        shared_scene().user = self
        self.scene.reset(task, seed, stored)

    @classmethod
    def begin(cls, start: Start) -> Self:
        return cls(start.seed, start.task or TASKS[0], start.stored)

    @property
    def scene(self) -> Scene:
        if (scene := shared_scene()).user is not self:
            raise RuntimeError("Another LIBERO episode has begun in this process, and has taken this one's scene.")
        return scene

    def observe(self) -> Observation:
        pictures = {key: self._turned(camera) for key, camera in CAMERAS.items()}
        place, turn = self.scene.hand()
        return {
            **pictures,
            STATE: np.concatenate([place, quat2axisangle(turn), self.scene.fingers()], dtype=np.float32),
        }

    def step(self, action: np.ndarray) -> None:
        self.succeeded |= self.scene.step(np.asarray(action, np.float64))
        self.steps += 1

    def figures(self) -> dict[str, float]:
        return dict.fromkeys(self.figure_titles, float(self.succeeded))

    def picture(self, size: int) -> np.ndarray:
        return np.ascontiguousarray(self.scene.cameras.render("agentview", size)[::-1])

    def demonstrator(self, rng: np.random.Generator, sloppy: bool = False) -> Callable[[], np.ndarray]:
        return Demonstrator(self.scene.data, self.task, rng, sloppy).act

    def _turned(self, camera: str) -> np.ndarray:
        """Half a turn from what MuJoCo renders: upright, and mirrored."""
        return np.ascontiguousarray(self.scene.cameras.render(camera, SIZE)[::-1, ::-1])
