"""A hand on a leader arm. It moves as people do, in smooth strokes that overlap, and it drifts."""

from dataclasses import dataclass

import numpy as np

from foresightil.sim.rig.kinematics import Pose, home, joint_targets

CHANNELS = (*Pose._fields, "looseness")
"""Looseness scales the drift: 1 in free air, little near a thing, 0 at rest."""
DRIFT = np.array([0.007, 0.007, 0.005, 0.05, 0.04, 0.04, 0])
DRIFT_HERTZ, DRIFT_WAVES = (0.15, 0.8), 3


@dataclass(frozen=True)
class Stroke:
    change: np.ndarray
    start: float
    seconds: float

    def remaining(self, now: float) -> np.ndarray:
        """By the curve of least jerk."""
        share = min(1, (now - self.start) / self.seconds)
        return self.change * (1 - share**3 * (10 - 15 * share + 6 * share**2))


class Hand:
    def __init__(self, arm: str, rng: np.random.Generator, unsteadiness: float) -> None:
        self.arm, self.now = arm, 0.0
        self.goal = dict(zip(CHANNELS, (*home(arm), 0.0), strict=True))
        """Where the strokes under way will end."""
        self._strokes: list[Stroke] = []
        waves = DRIFT_WAVES, len(DRIFT)
        self._rates, self._phases = 2 * np.pi * rng.uniform(*DRIFT_HERTZ, waves), rng.uniform(0, 2 * np.pi, waves)
        self._drift = unsteadiness * DRIFT / np.sqrt(DRIFT_WAVES / 2)

    @property
    def is_still(self) -> bool:
        return not self._strokes

    def move(self, seconds: float, **goal: float) -> None:
        change = np.array([goal.get(channel, now) - now for channel, now in self.goal.items()])
        self._strokes.append(Stroke(change, self.now, seconds))
        self.goal |= goal

    def advance(self, seconds: float) -> np.ndarray:
        """The joint targets a moment later."""
        self.now += seconds
        self._strokes = [stroke for stroke in self._strokes if self.now < stroke.start + stroke.seconds]
        at = np.array([*self.goal.values()]) - sum(stroke.remaining(self.now) for stroke in self._strokes)
        drift = self._drift * np.sin(self._rates * self.now + self._phases).sum(0)
        return joint_targets(self.arm, Pose(*at[:-1] + at[-1] * drift))
