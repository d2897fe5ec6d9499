"""Push-T: gym-pusht's physics and pictures, without the work that a controller never reads."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # it would print to stdout

import cv2
import numpy as np
import pygame
from gym_pusht.envs import PushTEnv
from gym_pusht.envs.pusht import pymunk_to_shapely
from gym_pusht.envs.pymunk_override import DrawOptions
from shapely import MultiPolygon

from foresightil.sim import simulator_spec
from foresightil.sim.interface import Simulator
from foresightil.sim.pusht_demonstrator import ARENA, PushTDemonstrator
from foresightil.spec import IMAGE, STATE, Observation

IMAGE_SIZE = simulator_spec("pusht").cameras[IMAGE][0]
SUBSTEPS = 10


class _Env(PushTEnv):
    def _handle_collision(self, *_: Any) -> None:
        """Contacts are counted only for an info field that nothing here reads."""

    @cached_property
    def _wanted(self) -> MultiPolygon:
        return pymunk_to_shapely(self.get_goal_pose_body(self.goal_pose), self._block_shapes)

    def _get_coverage(self) -> float:
        """With the block's parts in a fixed order. gym-pusht takes them from a set, which moves the last digit."""
        return self._wanted.intersection(pymunk_to_shapely(self.block, self._block_shapes)).area / self._wanted.area


class PushT(Simulator):
    max_steps = 300
    paints_goal = True
    figure_titles: ClassVar[dict[str, str]] = {
        "score": "score (max coverage / 0.95)",
        "max_coverage": "maximum coverage",
        "final_coverage": "final coverage",
        "success": "success",
    }

    def __init__(self, seed: int, goal_pose: tuple[float, float, float] | None = None) -> None:
        super().__init__(seed)
        self.env = _Env(obs_type="state")
        self.env.reset(seed=seed)
        if goal_pose is not None:
            self.env.goal_pose = np.array(goal_pose)
        self._covered_at: tuple[float, ...] = ()
        self.coverage = self.max_coverage = 0.0

    def observe(self) -> Observation:
        image = self._photograph(IMAGE_SIZE)
        return {IMAGE: image, STATE: np.array(self.env.agent.position, np.float32)}

    def step(self, action: np.ndarray) -> None:
        # PushTEnv.step in plain floats; a test holds the two to the same trajectories.
        env, pusher = self.env, self.env.agent
        target_x, target_y = action.tolist()
        speed_x, speed_y = pusher.velocity
        for _ in range(SUBSTEPS):
            x, y = pusher.position
            speed_x += (env.k_p * (target_x - x) - env.k_v * speed_x) * env.dt
            speed_y += (env.k_p * (target_y - y) - env.k_v * speed_y) * env.dt
            pusher.velocity = speed_x, speed_y
            env.space.step(env.dt)
        if (pose := self._block_pose()) != self._covered_at:
            self._covered_at, self.coverage = pose, env._get_coverage()
        self.max_coverage = max(self.max_coverage, self.coverage)
        self.succeeded = self.coverage > env.success_threshold
        self.steps += 1

    def figures(self) -> dict[str, float]:
        return {
            "score": min(1.0, self.max_coverage / self.env.success_threshold),
            "max_coverage": self.max_coverage,
            "final_coverage": self.coverage,
            "success": float(self.succeeded),
        }

    def picture(self, size: int) -> np.ndarray:
        return self._photograph(size)

    def demonstrator(self, rng: np.random.Generator, sloppy: bool = False) -> Callable[[], np.ndarray]:
        script = PushTDemonstrator(self.env.goal_pose, rng, sloppy)
        return lambda: script.act(np.array(self.env.agent.position), np.array(self._block_pose()))

    def _draw(self) -> pygame.Surface:
        if self.paints_goal:
            return self.env._draw()
        screen = pygame.Surface((ARENA, ARENA))
        screen.fill("white")
        self.env.space.debug_draw(DrawOptions(screen))
        return screen

    def _photograph(self, size: int) -> np.ndarray:
        screen = self._draw()
        pixels = np.frombuffer(pygame.image.tobytes(screen, "RGBX"), np.uint8).reshape(*screen.get_size(), 4)
        return np.ascontiguousarray(cv2.resize(pixels, (size, size))[..., :3])

    def _block_pose(self) -> tuple[float, ...]:
        return (*self.env.block.position, self.env.block.angle)
