"""Push-T: gym-pusht's physics and pictures, without the work that a controller never reads."""

import cmath
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # it would print to stdout

import cv2
import numpy as np
import pygame
import pymunk
import shapely
from gym_pusht.envs import PushTEnv
from gym_pusht.envs.pymunk_override import DrawOptions
from pymunk._chipmunk_cffi import lib as chipmunk

from foresightil.sim import simulator_spec
from foresightil.sim.interface import Simulator
from foresightil.sim.pusht_demonstrator import ARENA, PushTDemonstrator
from foresightil.spec import IMAGE, STATE, Observation

IMAGE_SIZE = simulator_spec("pusht").cameras[IMAGE][0]
SUBSTEPS, EARLY_STEPS = 10, 150
RGB_MASKS = (0xFF, 0xFF00, 0xFF0000, 0)
"""Pixels in the order of an array's channels, so that none is copied."""


class _Env(PushTEnv):
    def _handle_collision(self, *_: Any) -> None:
        """Contacts are counted only for an info field that nothing here reads."""

    @cached_property
    def _corners(self) -> np.ndarray:
        """Of the block's parts in a fixed order. gym-pusht takes them from a set, which moves the last digit."""
        return np.array([shape.get_vertices() for shape in self._block_shapes]) @ [1, 1j]

    @cached_property
    def _wanted(self) -> shapely.MultiPolygon:
        return self._outline(self.get_goal_pose_body(self.goal_pose))

    def _outline(self, body: pymunk.Body) -> shapely.MultiPolygon:
        corners = self._corners * cmath.rect(1, body.angle) + complex(*body.position)
        return shapely.multipolygons(corners[..., None].view(float))

    def _get_coverage(self) -> float:
        return self._wanted.intersection(self._outline(self.block)).area / self._wanted.area


class PushT(Simulator):
    max_steps = 300
    goal_colour: str | None = "LightGreen"
    figure_titles: ClassVar[dict[str, str]] = {
        "score": "score (max coverage / 0.95)",
        "max_coverage": "maximum coverage",
        "early_coverage": "maximum coverage in 150 steps",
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
        self.coverage = self.max_coverage = self.early_coverage = 0.0

    def observe(self) -> Observation:
        image = self._photograph(IMAGE_SIZE)
        return {IMAGE: image, STATE: np.array(self.env.agent.position, np.float32)}

    def step(self, action: np.ndarray) -> None:
        # PushTEnv.step without pymunk's wrappers, which cost more than the physics. A test holds the two together.
        env, pusher, space = self.env, self.env.agent._body, self.env.space._space
        target_x, target_y = action.tolist()
        speed_x, speed_y = env.agent.velocity
        for _ in range(SUBSTEPS):
            place = chipmunk.cpBodyGetPosition(pusher)
            speed_x += (env.k_p * (target_x - place.x) - env.k_v * speed_x) * env.dt
            speed_y += (env.k_p * (target_y - place.y) - env.k_v * speed_y) * env.dt
            chipmunk.cpBodySetVelocity(pusher, (speed_x, speed_y))
            chipmunk.cpSpaceStep(space, env.dt)
        if (pose := self._block_pose()) != self._covered_at:
            self._covered_at, self.coverage = pose, env._get_coverage()
        self.max_coverage = max(self.max_coverage, self.coverage)
        self.succeeded = self.coverage > env.success_threshold
        self.steps += 1
        if self.steps <= EARLY_STEPS:
            self.early_coverage = self.max_coverage

    def figures(self) -> dict[str, float]:
        return {
            "score": min(1.0, self.max_coverage / self.env.success_threshold),
            "max_coverage": self.max_coverage,
            "early_coverage": self.early_coverage,
            "final_coverage": self.coverage,
            "success": float(self.succeeded),
        }

    def reward(self) -> float:
        """Minus the mean distance of the block's corners from where they should be."""
        now, wanted = map(shapely.get_coordinates, (self.env._outline(self.env.block), self.env._wanted))
        return -float(np.linalg.norm(now - wanted, axis=1).mean())

    def take_state(self, other: PushT) -> None:
        """Go on from where it is, but for the contacts that the physics remembers from its last step."""
        for own, theirs in ((self.env.agent, other.env.agent), (self.env.block, other.env.block)):
            self._place(own, theirs.position.x, theirs.position.y, theirs.angle)
            own.velocity, own.angular_velocity = theirs.velocity, theirs.angular_velocity
        self.env._wanted, self._covered_at = other.env._wanted, ()

    def picture(self, size: int) -> np.ndarray:
        return self._photograph(size)

    def demonstrator(self, rng: np.random.Generator, sloppy: bool = False) -> Callable[[], np.ndarray]:
        script = PushTDemonstrator(self.env.goal_pose, rng, sloppy)
        return lambda: script.act(np.array(self.env.agent.position), np.array(self._block_pose()))

    def _place(self, body: pymunk.Body, x: float, y: float, angle: float = 0) -> None:
        body.angle = angle  # first, since it turns the block about its centre of mass
        body.position = x, y
        self.env.space.reindex_shapes_for_body(body)

    def _draw(self) -> pygame.Surface:
        screen = pygame.Surface((ARENA, ARENA), depth=32, masks=RGB_MASKS)
        screen.fill("white")
        if self.goal_colour:
            for part in self.env._wanted.geoms:
                pygame.draw.polygon(screen, self.goal_colour, [(round(x), round(y)) for x, y in part.exterior.coords])
        self.env.space.debug_draw(DrawOptions(screen))
        return screen

    def _photograph(self, size: int) -> np.ndarray:
        pixels = np.frombuffer(self._draw().get_buffer(), np.uint8).reshape(ARENA, ARENA, 4)
        return np.ascontiguousarray(cv2.resize(pixels, (size, size))[..., :3])

    def _block_pose(self) -> tuple[float, ...]:
        return (*self.env.block.position, self.env.block.angle)
