"""Scripts for some of LIBERO Goal's tasks. They read the true state, and steer as a person does with a 3D mouse."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import mujoco
import numpy as np
from robosuite.utils.control_utils import orientation_error

from foresightil.errors import SettingsError

type Actions = Iterator[np.ndarray]

HAND, KNOB = "gripper0_grip_site", "flat_stove_1_button"
OPEN, CLOSED = -1.0, 1.0
FULL_MOVE, FULL_TURN = 0.05, 0.5
"""How far ahead of the hand an action of 1 puts its target, in metres and radians."""
UP = np.array([0, 0, 1.0])
MAX_SLIP = 0.02
PATIENCE = 40
"""Steps after which a move that has not arrived is given up."""


class Thing(NamedTuple):
    body: str
    grip: tuple[float, float, float]
    """From its origin."""
    approach: float
    """The height above the grip that the hand comes down from."""


BOWL = Thing("akita_black_bowl_1_main", (0, 0.046, 0.034), 0.07)
BOTTLE = Thing("wine_bottle_1_main", (0, 0, 0.125), 0.07)
CHEESE = Thing("cream_cheese_1_main", (0, 0, 0.008), 0.09)


class Demonstrator:
    def __init__(self, data: mujoco.MjData, task: str, rng: np.random.Generator, sloppy: bool) -> None:
        self.data, self.rng = data, rng
        self.speed, self.gain = rng.uniform(0.55, 0.8), rng.uniform(1.0, 1.4)
        self.aim, self.tremor = (0.009, 0.16) if sloppy else (0.003, 0.04)
        self.yaw, self.gripper = rng.normal(0, 0.08), OPEN
        self.stick, self.drift = np.zeros(6), np.zeros(6)
        self.actions = chain(script(task)(self), self._retreat())

    def act(self) -> np.ndarray:
        return next(self.actions).astype(np.float32)

    def carry(self, thing: Thing, site: str, offset: tuple[float, float, float], clearance: float) -> Actions:
        """To `offset` from a site, passing `clearance` above it."""
        body = self.data.body(thing.body)
        grip = body.xpos + thing.grip + self._off(self.aim) * [1, 1, 0.5]
        yield from self._grasp(grip, thing.approach)
        target = self.data.site(site).xpos + offset + self._off(2 * self.aim) * [1, 1, 0]
        height = target[2] + clearance * self.rng.uniform(1, 1.3)

        def holding_at(place: np.ndarray) -> Callable[[], np.ndarray]:
            # A thing that was missed or dropped must not draw the hand after it.
            return lambda: place + thing.grip + (self._hand() - body.xpos - thing.grip).clip(-MAX_SLIP, MAX_SLIP)

        risen = np.r_[0.85 * body.xpos[:2] + 0.15 * target[:2], height]
        yield from self._move(holding_at(risen), within=0.04)
        yield from self._move(holding_at(np.r_[target[:2], height]), within=0.025)
        yield from self._move(holding_at(target - 0.015 * UP), within=0.018, speed=0.6)

    def turn_knob(self) -> Actions:
        grip = self.data.body(KNOB).xpos + 0.03 * UP + self._off(self.aim) * [1, 1, 0.5]
        yield from self._grasp(grip, 0.08)
        for _ in range(PATIENCE):
            self.yaw += 0.05 * self.speed
            yield self._towards(grip)

    def _grasp(self, grip: np.ndarray, approach: float) -> Actions:
        above = grip + approach * self.rng.uniform(1, 1.3) * UP
        bend = (self._hand() + above) / 2 + self._off(0.015) + 0.03 * UP
        yield from self._move(lambda: bend, within=0.06)
        yield from self._move(lambda: above, within=0.02)
        yield from self._move(lambda: grip, within=0.008, speed=0.7)
        yield from self._set_gripper(CLOSED, grip)

    def _retreat(self) -> Actions:
        place = self._hand()
        yield from self._set_gripper(OPEN, place)
        while True:
            yield self._towards(place + 0.08 * UP)

    def _set_gripper(self, gripper: float, place: np.ndarray) -> Actions:
        self.gripper = gripper
        for _ in range(self.rng.integers(7, 10)):
            yield self._towards(place)

    def _move(self, target: Callable[[], np.ndarray], within: float, speed: float = 1) -> Actions:
        for _ in range(PATIENCE):
            if np.linalg.norm(target() - self._hand()) < within:
                return
            yield self._towards(target(), speed)

    def _towards(self, target: np.ndarray, speed: float = 1) -> np.ndarray:
        move = self.gain * (target - self._hand()) / FULL_MOVE
        move /= max(1, abs(move).max() / (speed * self.speed))
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        pointing_down = np.array([[-sin, cos, 0], [cos, sin, 0], [0, 0, -1]])
        turn = orientation_error(pointing_down, self.data.site(HAND).xmat.reshape(3, 3)) / FULL_TURN
        self.drift = 0.9 * self.drift + self.rng.normal(0, 0.44 * self.tremor, 6) * [1, 1, 1, 0.2, 0.2, 0.2]
        self.stick += 0.5 * (np.r_[move, turn.clip(-0.3, 0.3)] + self.drift - self.stick)
        return np.r_[self.stick.clip(-1, 1), self.gripper]

    def _hand(self) -> np.ndarray:
        return self.data.site(HAND).xpos.copy()

    def _off(self, spread: float) -> np.ndarray:
        return self.rng.normal(0, spread, 3)


CABINET_TOP = "wooden_cabinet_1_top_side"
SCRIPTS: dict[str, Callable[[Demonstrator], Actions]] = {
    "put the bowl on the plate": lambda hand: hand.carry(BOWL, "plate_1_default_site", (0, 0, 0.003), 0.07),
    "put the bowl on the stove": lambda hand: hand.carry(BOWL, "flat_stove_1_cook_region", (0, 0, 0.02), 0.08),
    "put the wine bottle on top of the cabinet": lambda hand: hand.carry(BOTTLE, CABINET_TOP, (-0.03, 0.02, 0), 0.06),
    "put the bowl on top of the cabinet": lambda hand: hand.carry(BOWL, CABINET_TOP, (0, 0.02, 0), 0.07),
    "put the cream cheese in the bowl": lambda hand: hand.carry(
        CHEESE, "akita_black_bowl_1_default_site", (0, 0, 0.045), 0.06
    ),
    "turn on the stove": Demonstrator.turn_knob,
}


def script(task: str) -> Callable[[Demonstrator], Actions]:
    if task not in SCRIPTS:
        raise SettingsError(f"No script demonstrates {task!r}. Choose from: {'; '.join(SCRIPTS)}.")
    return SCRIPTS[task]
