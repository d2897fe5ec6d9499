"""A scripted Push-T demonstrator for any goal pose: pick the most useful push, walk round the block, push.

Points are complex numbers. Geometry is in the block's frame, with the origin at its centre of mass.
"""

import numpy as np
from scipy.sparse.csgraph import shortest_path

ARENA = 512
PUSHER_RADIUS = 15
CENTRE_OF_MASS = 45j
INERTIA_PER_MASS = 3000
BOXES = [(-30j, 60 + 15j), (30j, 15 + 45j)]  # centre and half size of the bar and the stem

# Where to push, and in which direction.
_PUSHES = [
    *[(x - 45j, 1j) for x in (-46, 0, 46)],
    *[(side * 60 - 30j, -side) for side in (-1, 1)],
    *[(side * 46 - 15j, -1j) for side in (-1, 1)],
    *[(side * 15 + y * 1j, -side) for side in (-1, 1) for y in (8, 60)],
    (75j, -1j),
]
CONTACTS, DIRECTIONS = np.array(_PUSHES, complex).T
TOUCHING = CONTACTS - PUSHER_RADIUS * DIRECTIONS
APPROACHES = TOUCHING - 14 * DIRECTIONS
CORNERS = np.array([side * x + y * 1j for side in (-1, 1) for x, y in ((88, -73), (88, 13), (43, 103))])
WAYPOINTS = np.concatenate([APPROACHES, CORNERS])

# The table is frictionless and fully damped, so a push moves the block along its direction and turns it by its torque.
_TURN = (CONTACTS.conj() * DIRECTIONS).imag[:, None] / INERTIA_PER_MASS
_SLIDES = np.geomspace(0.5, 140, 28)
TURNS = _TURN * _SLIDES
SHIFTS = DIRECTIONS[:, None] * _SLIDES * np.sinc(TURNS / (2 * np.pi)) * np.exp(0.5j * TURNS)
STROKES = _SLIDES * (1 + _TURN**2 * INERTIA_PER_MASS)

PIXELS_PER_RADIAN = 75
PUSH_OVERHEAD = 70
"""What starting another push costs, as a distance. It keeps the script from changing its mind at every step."""


def clearance(points: np.ndarray) -> np.ndarray:
    """Distance from each point to the block."""
    gaps = [
        np.hypot((abs((points - at).real) - half.real).clip(0), (abs((points - at).imag) - half.imag).clip(0))
        for at, half in BOXES
    ]
    return np.minimum(*gaps)


def free_distance(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Length of the straight walk, or infinity where it would come closer to the block than is safe."""
    path = start[..., None] + (end - start)[..., None] * np.linspace(0, 1, 24)
    margin = np.minimum(PUSHER_RADIUS + 7, clearance(start) - 0.5)
    return np.where(clearance(path).min(-1) >= margin, abs(end - start), np.inf)


ROUTES = shortest_path(free_distance(WAYPOINTS[:, None], WAYPOINTS[None]))[:, : len(CONTACTS)]


class PushTDemonstrator:
    """Each instance has its own habits: pace, favourite places to push, and an unsteady hand."""

    def __init__(self, goal_pose: np.ndarray, rng: np.random.Generator, sloppy: bool = False) -> None:
        self.goal, self.goal_angle = _centre(goal_pose), goal_pose[2]
        self.rng = rng
        self.pace = rng.uniform(36, 48)
        self.liking = rng.lognormal(0, 0.8 if sloppy else 0.15, len(CONTACTS))
        self.unsteadiness = rng.uniform(0.1, 0.2) * (4 if sloppy else 1)
        self.drift = 0j
        self.hand: complex | None = None

    def act(self, pusher_xy: np.ndarray, block_pose: np.ndarray) -> np.ndarray:
        centre, facing = _centre(block_pose), np.exp(1j * block_pose[2])
        pusher = (complex(*pusher_xy) - centre) / facing
        gains, strokes = self._best_strokes((self.goal - centre) / facing, self.goal_angle - block_pose[2])

        offsets = (pusher - TOUCHING) / DIRECTIONS  # real: along the push; imaginary: beside it
        width = np.where(offsets.real > -6, 18, 11)  # once touching, a push may slide a little
        lined_up = (offsets.real > -26) & (offsets.real < 6) & (abs(offsets.imag) < width)
        to_waypoint = free_distance(np.array(pusher), WAYPOINTS)
        to_waypoint[(to_waypoint < 12) | ~_inside(centre + WAYPOINTS * facing)] = np.inf
        walks = to_waypoint[:, None] + ROUTES
        walk = np.where(lined_up, 0, walks.min(0) + PUSH_OVERHEAD)
        push = int(np.argmax(self.liking * gains / (walk + strokes + 60)))

        if lined_up[push]:
            lead = min(0.6 * self.pace, 0.6 * (strokes[push] - min(0, offsets[push].real)) + 1.5)
            move = DIRECTIONS[push] * (lead - 0.5j * offsets[push].imag)
        else:
            # Of equally short routes, head for the farthest waypoint in sight.
            waypoint = np.argmin(walks[:, push] - 1e-3 * abs(WAYPOINTS - pusher))
            move = WAYPOINTS[waypoint] - pusher
            move *= min(self.pace, 0.6 * walks[waypoint, push] + 6) / max(abs(move), 1e-6)

        self.drift = 0.8 * self.drift + 0.6 * complex(*self.rng.normal(size=2))
        target = centre + (pusher + move) * facing + self.unsteadiness * abs(move) * self.drift
        self.hand = target if self.hand is None else 0.75 * target + 0.25 * self.hand
        return np.clip([self.hand.real, self.hand.imag], 0, ARENA).astype(np.float32)

    @staticmethod
    def _best_strokes(shift: complex, turn: float) -> tuple[np.ndarray, np.ndarray]:
        """For each push, how much closer to the goal its best stroke brings the block, and that stroke's length."""
        errors = _pose_error(shift - SHIFTS, turn - TURNS)
        gains = (_pose_error(np.array(shift), np.array(turn)) - errors.min(1)).clip(0)
        return gains, STROKES[np.arange(len(STROKES)), errors.argmin(1)]


def _centre(pose: np.ndarray) -> complex:
    return complex(pose[0], pose[1]) + CENTRE_OF_MASS * np.exp(1j * pose[2])


def _pose_error(shift: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return np.hypot(abs(shift), PIXELS_PER_RADIAN * np.angle(np.exp(1j * turn)))


def _inside(points: np.ndarray) -> np.ndarray:
    return np.maximum(abs(points.real - ARENA / 2), abs(points.imag - ARENA / 2)) < ARENA / 2 + 8
