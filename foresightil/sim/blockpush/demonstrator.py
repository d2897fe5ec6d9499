"""A scripted demonstrator: get behind a cube, steer it to its zone, then the other.

Each move follows from where things are now, so a slip of the hand is followed by its correction. Points are complex.
"""

import cmath
import math

import numpy as np

from foresightil.sim.blockpush.board import MAX_MOVE, Board

TRAVEL_SPEED, PUSH_SPEED, PACE = 0.018, 0.0105, (0.75, 1.2)
"""In metres a step, and the range of an episode's factor on both."""
BEHIND = 0.055
"""From a cube's centre to where a push begins."""
PUSHER_ROOM, CUBE_ROOM = 0.055, 0.08
"""How far from a cube's centre the pusher, and the other cube, pass it."""
LINED_UP, SLIPPED = 0.35, 1.0
"""A push begins once its line is within the first angle of the way to go, and is given up beyond the second."""
STEERING = 1.6
ARRIVED, NEAR_ENOUGH, AIM = 0.015, 0.033, 0.004
"""A push goes on to within the first distance of its aim, but no new one is begun within the second."""
RESPONSE = 0.65
"""The share of a change of mind that the hand makes in one step."""
TREMOR, TREMOR_MEMORY = 0.2, 0.7
"""The hand's usual error as a share of its speed, and how much of it lasts to the next step."""
JERK_CHANCE, JERK = 0.02, 0.9
ROUGH_AIM, LOOKS_CLOSER = 0.07, (-0.05, 0.14)
"""From afar it aims this far to one side, and takes exact aim once the cube has passed a y in that range."""
SLOPPY_TREMOR, SLOPPY_AIM = 3.5, 0.05


class BlockPushDemonstrator:
    def __init__(self, board: Board, rng: np.random.Generator, sloppy: bool = False) -> None:
        self.board, self.rng = board, rng
        self.cube = int(rng.integers(2))
        self.zones, self.aim = rng.permutation(board.zones).tolist(), SLOPPY_AIM if sloppy else AIM
        self.goals = self._aims()
        self.pace, self.tremor = rng.uniform(*PACE), TREMOR * (SLOPPY_TREMOR if sloppy else 1)
        self._aside, self._exact_from = rng.normal(0, ROUGH_AIM, 2).clip(-0.12, 0.12), rng.uniform(*LOOKS_CLOSER, 2)
        self._pushing = False
        self._velocity = self._error = 0j

    def act(self) -> np.ndarray:
        wanted = self._wanted() * self.pace
        self._error = TREMOR_MEMORY * self._error + self._normal(self.tremor * math.sqrt(1 - TREMOR_MEMORY**2))
        if self.rng.random() < JERK_CHANCE:
            self._error += self._normal(JERK)
        self._velocity += RESPONSE * (wanted + abs(wanted) * self._error - self._velocity)
        return np.array([self._velocity.real, self._velocity.imag], np.float32).clip(-MAX_MOVE, MAX_MOVE)

    def _wanted(self) -> complex:
        pusher, cubes = self.board.pusher, self.board.cubes
        left = [abs(goal - cube) for goal, cube in zip(self.goals, cubes, strict=True)]
        if left[self.cube] < (ARRIVED if self._pushing else NEAR_ENOUGH):
            self.cube, self._pushing = 1 - self.cube, False
            if left[self.cube] < NEAR_ENOUGH:  # both are where it meant them to be, and yet the episode goes on
                self.goals = self._aims()
        cube, other = cubes[self.cube], cubes[1 - self.cube]
        aside = self._aside[self.cube] if cube.imag < self._exact_from[self.cube] else 0
        way = _heading(cube, self.goals[self.cube] + aside, [other], CUBE_ROOM)
        off_line, gap = cmath.phase((cube - pusher) / way), abs(cube - pusher)
        self._pushing = gap < 1.3 * BEHIND and abs(off_line) < (SLIPPED if self._pushing else LINED_UP)
        if self._pushing:
            # Towards the cube, and past that to the side which brings the pusher back behind it.
            return PUSH_SPEED * way * cmath.rect(1, off_line * (1 + STEERING))
        start = cube - (BEHIND + 0.005) * way
        speed = min(TRAVEL_SPEED, PUSH_SPEED / 2 + 0.2 * abs(start - pusher))
        return speed * _heading(pusher, start, cubes, PUSHER_ROOM)

    def _aims(self) -> list[complex]:
        return [zone + self._normal(self.aim) for zone in self.zones]

    def _normal(self, spread: float) -> complex:
        return complex(*self.rng.normal(0, spread, 2))


def _heading(start: complex, end: complex, obstacles: list[complex], room: float) -> complex:
    """The unit step towards `end`, or along the nearer tangent to the first obstacle in the way."""
    straight = (end - start) / abs(end - start)
    for obstacle in sorted(obstacles, key=lambda each: abs(each - start)):
        ahead = (obstacle - start) / straight
        if 0 < ahead.real < abs(end - start) and abs(ahead.imag) < room:
            # From inside the circle, the way leads out of it too.
            depth = room / abs(ahead)
            aside = math.asin(depth) if depth < 1 else math.pi / 2 + min(1, depth - 1)
            return straight * cmath.rect(1, cmath.phase(ahead) - math.copysign(aside, ahead.imag))
    return straight
