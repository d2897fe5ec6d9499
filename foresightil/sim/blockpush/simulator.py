"""Block Pushing as a simulator: moves of the pusher in, its position and one camera out."""

from collections.abc import Callable
from typing import ClassVar

import mujoco
import numpy as np

from foresightil.errors import ForesightError
from foresightil.sim.blockpush.board import Board
from foresightil.sim.blockpush.demonstrator import BlockPushDemonstrator
from foresightil.sim.blockpush.scene import SPEC
from foresightil.sim.interface import Simulator
from foresightil.sim.mujoco_cameras import Lighting, shared_cameras
from foresightil.spec import IMAGE, STATE, Observation

LIGHTING = Lighting(direction=np.array([-0.36, -0.48, -0.8]), direct=np.full(3, 0.75), ambient=np.full(3, 0.35))


class BlockPush(Simulator):
    max_steps = 350
    demonstrations = 700
    figure_titles: ClassVar[dict[str, str]] = {"score": "score (zones filled / 2)", "success": "success"}

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.board = Board(np.random.default_rng(seed))

    def observe(self) -> Observation:
        pusher = self.board.pusher
        return {IMAGE: self.picture(SPEC.cameras[IMAGE][0]), STATE: np.array([pusher.real, pusher.imag], np.float32)}

    def step(self, action: np.ndarray) -> None:
        if np.shape(action) != (SPEC.action_size,) or not np.isfinite(action).all():
            raise ForesightError(f"An action of blockpush is a finite move in x and y, in metres, not {action}.")
        self.board.advance(np.asarray(action))
        self.succeeded = self.board.filled_zones() == 2
        self.steps += 1

    def figures(self) -> dict[str, float]:
        return {"score": self.board.filled_zones() / 2, "success": float(self.succeeded)}

    def picture(self, size: int) -> np.ndarray:
        model, data = self.board.model, self.board.data
        mujoco.mj_kinematics(model, data)  # stepping leaves the bodies one substep behind the joints
        return shared_cameras(model).take(data, LIGHTING, "front", size, size)

    def demonstrator(self, rng: np.random.Generator, sloppy: bool = False) -> Callable[[], np.ndarray]:
        return BlockPushDemonstrator(self.board, rng, sloppy).act
