"""The true state of the board: where things start, where they are, and how many cubes are home.

Points are complex numbers, x + iy.
"""

import math

import mujoco
import numpy as np

from foresightil.sim.blockpush.scene import COLOURS, HALF_CUBE, SUBSTEPS, board_model

WORKSPACE = (0.15, -0.5), (0.7, 0.5)
MAX_MOVE = 0.03
"""Along each axis, in one step."""
TOLERANCE = 0.05
PUSHER_START = 0.3, -0.4
CUBE_STARTS, CUBES_APART = ((0.3, -0.35), (0.5, -0.05)), 0.1
"""The corners of the area in which cubes start, and how far apart they are along x at least."""
ZONES = (0.28, 0.2), (0.52, 0.2)
ZONE_SPREAD, ZONE_TURN = np.array([0.005, 0.0075]), math.pi / 30
"""To either side."""


class Board:
    def __init__(self, rng: np.random.Generator) -> None:
        self.model = board_model()
        self.data = mujoco.MjData(self.model)
        self.data.qpos[:2] = self.data.ctrl[:] = PUSHER_START
        self._cubes = [self.data.joint(colour).qpos for colour in COLOURS]
        self.data.mocap_pos[:, :2] = rng.permutation(ZONES) + rng.uniform(-ZONE_SPREAD, ZONE_SPREAD, (2, 2))
        self.data.mocap_quat[:] = [_turned(angle) for angle in rng.uniform(-ZONE_TURN, ZONE_TURN, 2)]
        self.zones = [complex(x, y) for x, y, _ in self.data.mocap_pos]
        for number, start in enumerate(_cube_starts(rng)):
            self.put(number, start, rng.uniform(0, math.pi))

    @property
    def pusher(self) -> complex:
        return complex(*self.data.qpos[:2].tolist())

    @property
    def cubes(self) -> list[complex]:
        return [complex(pose[0], pose[1]) for pose in self._cubes]

    def put(self, cube: int, position: complex, heading: float = 0) -> None:
        """Lay the board. In an episode, only the pusher moves things."""
        self._cubes[cube][:] = position.real, position.imag, HALF_CUBE, *_turned(heading)

    def advance(self, move: np.ndarray) -> None:
        """It is the pusher's target that moves. The pusher follows within about a step."""
        self.data.ctrl = (self.data.ctrl + move.clip(-MAX_MOVE, MAX_MOVE)).clip(*WORKSPACE)
        mujoco.mj_step(self.model, self.data, SUBSTEPS)

    def filled_zones(self) -> int:
        """The zones are too far apart for one cube to fill both."""
        cubes = self.cubes
        return sum(any(abs(cube - zone) < TOLERANCE for cube in cubes) for zone in self.zones)


def _cube_starts(rng: np.random.Generator) -> list[complex]:
    """The first anywhere, then the second wherever it is far enough away. Near the middle, that can fail."""
    while True:
        first, *others = (complex(x, y) for x, y in rng.uniform(*CUBE_STARTS, (1001, 2)).tolist())
        if apart := [other for other in others if abs((other - first).real) > CUBES_APART]:
            return [first, apart[0]]


def _turned(angle: float) -> tuple[float, ...]:
    return math.cos(angle / 2), 0, 0, math.sin(angle / 2)
