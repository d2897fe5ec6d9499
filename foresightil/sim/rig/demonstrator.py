"""A scripted teleoperator: the cube into the pot with the left arm, the can with the right, then the lid with the left.

Each arm's script is a generator that yields once for each control step. An arm waits only for what a camera can see
the other do, so that its timing can be learned.
"""

import math
from collections.abc import Callable, Generator, Iterator

import numpy as np

from foresightil.sim.rig.hand import Hand
from foresightil.sim.rig.kinematics import BASES, bearing, home
from foresightil.sim.rig.scene import HALF_LID, HALF_OBJECT, KNOB_HEIGHT, POT_HEIGHT, SPEC
from foresightil.sim.rig.table import Table

IDLE, PAUSE = (0.3, 1.0), (0.1, 0.4)
PAUSE_CHANCE, FUMBLE_CHANCE = 0.15, 0.02
ATTEMPTS = 3
FIRST_AIM, LAST_AIM = 0.012, 0.002
"""The usual error of a reach, and of the stroke that corrects it."""
CLUMSINESS = 4.0
NEAR, WAITING = 0.15, 0.5
"""The hand's looseness at a thing, and while only the other works."""
BESIDE = {"cube": 0.02, "can": -0.02, "lid": 0.0}
"""Each object goes in its arm's half of the pot, so that they do not pile up."""
ABOVE_RIM = {"cube": HALF_OBJECT, "can": HALF_OBJECT, "lid": HALF_LID + 0.002}
"""Where each is let go. Any lower, the opening fingers would strike the pot."""
CLEAR_OF_POT = 0.13
REACHABLE = 0.12, 0.55


class RigDemonstrator:
    def __init__(self, table: Table, rng: np.random.Generator, sloppy: bool = False) -> None:
        self.table, self.rng = table, rng
        pace = rng.uniform(0.88, 1.12)
        self.left, self.right = (_Arm(arm, table, rng, pace, CLUMSINESS if sloppy else 1) for arm in BASES)
        self.finished = False
        self._script = self._demonstrate()

    def act(self) -> np.ndarray:
        next(self._script, None)
        return np.concatenate([arm.hand.advance(1 / SPEC.fps) for arm in (self.left, self.right)], dtype=np.float32)

    def _demonstrate(self) -> Iterator[None]:
        yield from _wait(self.rng.uniform(*IDLE))
        self.right.hand.move(0.6, looseness=WAITING)
        left, right = self._left_script(), self._right_script()
        while [next(script, "ended") for script in (left, right)] != ["ended"] * 2:
            yield
        yield from _wait(self.rng.uniform(*IDLE))
        self.finished = True

    def _left_script(self) -> Iterator[None]:
        yield from self.left.transfer("cube", may_enter=lambda: True)
        yield from self.left.transfer("lid", may_enter=lambda: self.right.has_left_pot("can"))
        self.right.hand.move(1.0, looseness=0)
        yield from self.left.go_home(looseness=0)

    def _right_script(self) -> Iterator[None]:
        yield from _until(lambda: self.left.is_carrying("cube") or "cube" in self.left.dealt_with)
        yield from self.right.transfer("can", may_enter=lambda: self.left.has_left_pot("cube"))
        yield from self.right.go_home(looseness=0 if "lid" in self.left.dealt_with else WAITING)


class _Arm:
    """Each has its own habits for the episode: how it tilts the gripper and how high it carries."""

    def __init__(self, name: str, table: Table, rng: np.random.Generator, pace: float, clumsiness: float) -> None:
        self.name, self.table, self.rng, self.pace, self.clumsiness = name, table, rng, pace, clumsiness
        self.hand = Hand(name, rng, clumsiness**0.5)
        self.tilt, self.height = rng.uniform(0.1, 0.25), POT_HEIGHT + rng.uniform(0.06, 0.09)
        self.dealt_with: set[str] = set()

    def is_carrying(self, thing: str) -> bool:
        return self.table.is_touched(thing) and self.table.position(thing)[2] > HALF_OBJECT + 0.01

    def has_left_pot(self, thing: str) -> bool:
        distance = math.dist(self.table.tip(self.name)[:2], self.table.position("pot")[:2])
        return thing in self.dealt_with and distance > CLEAR_OF_POT

    def transfer(self, thing: str, may_enter: Callable[[], bool]) -> Iterator[None]:
        for _ in range(ATTEMPTS):
            if not REACHABLE[0] < math.dist(self.table.position(thing)[:2], BASES[self.name]) < REACHABLE[1]:
                break
            if (yield from self._pick(thing)):
                yield from _until(may_enter)
                yield from self._place(thing)
            if self.table.is_placed(thing):
                break
        self.dealt_with.add(thing)

    def go_home(self, looseness: float) -> Iterator[None]:
        yield from self._stroke(1.2, **home(self.name)._asdict(), looseness=looseness)
        yield from _until(lambda: self.hand.is_still)

    def _pick(self, thing: str) -> Generator[None, None, bool]:
        x, y, z = self._grip(thing)
        hover = z + self.rng.uniform(0.05, 0.08)
        yield from self._travel(x, y, hover, self._heading(thing), opening=1)
        x, y, z = self._grip(thing)
        # Now and then the depth is misjudged, and the fingers close on air.
        z += 0.035 * (self.rng.random() < FUMBLE_CHANCE * self.clumsiness**1.5)
        yield from self._stroke(0.45, 0.4, **self._aim(x, y, LAST_AIM), heading=self._heading(thing), looseness=NEAR)
        yield from self._stroke(0.55, 0.95, z=z + self.rng.normal(0, LAST_AIM))
        yield from self._stroke(0.35, 1.1, opening=0)
        yield from self._stroke(0.65, 0.55, z=self.height + KNOB_HEIGHT * (thing == "lid"), looseness=0.6)
        if not (carrying := self.is_carrying(thing)):
            yield from self._stroke(0.3, opening=1)
        return carrying

    def _place(self, thing: str) -> Iterator[None]:
        place = self.table.position("pot") + np.array([0, BESIDE[thing], POT_HEIGHT + ABOVE_RIM[thing]])
        yield from self._travel(place[0], place[1], self.hand.goal["z"], bearing(self.name, place), opening=0)
        # It is the thing that must arrive, however it sits in the fingers.
        x, y, z = place + self.table.tip(self.name) - self.table.position(thing)
        if self.table.is_touched(thing):
            yield from self._stroke(0.45, 0.3, **self._aim(x, y, LAST_AIM), looseness=NEAR)
            yield from self._stroke(0.55, 1.0, z=z)
        yield from self._stroke(0.35, 0.7, opening=1)
        yield from self._stroke(0.5, 0.6, z=self.height + KNOB_HEIGHT * (thing == "lid"), looseness=0.6)

    def _travel(self, x: float, y: float, z: float, heading: float, opening: float) -> Iterator[None]:
        """To about there, on a curve: the hand sets off in one direction, and bends towards the place."""
        start = self.hand.goal["x"], self.hand.goal["y"]
        seconds = 0.55 + 1.3 * math.dist(start, (x, y))
        halfway = self._aim((start[0] + x) / 2, (start[1] + y) / 2, 1.5 * FIRST_AIM)
        yield from self._stroke(0.75 * seconds, 0.33, **halfway, looseness=1, tilt=self.tilt)
        heading += self.rng.normal(0, 0.08)
        yield from self._stroke(
            0.85 * seconds, 0.8, **self._aim(x, y, FIRST_AIM), z=z, heading=heading, opening=opening
        )
        if self.rng.random() < PAUSE_CHANCE:
            yield from _wait(0.1 + self.rng.uniform(*PAUSE))

    def _stroke(self, seconds: float, share: float = 1, **goal: float) -> Iterator[None]:
        """Start a stroke, and go on once `share` of its time has passed."""
        seconds *= self.rng.uniform(0.9, 1.1) / self.pace
        self.hand.move(seconds, **goal)
        yield from _wait(share * seconds)

    def _aim(self, x: float, y: float, error: float) -> dict[str, float]:
        off_x, off_y = self.rng.normal(0, min(0.03, error * self.clumsiness**1.5), 2)
        return {"x": x + off_x, "y": y + off_y}

    def _grip(self, thing: str) -> np.ndarray:
        return self.table.position(thing) + self.table.axes(thing)[:, 2] * KNOB_HEIGHT * (thing == "lid")

    def _heading(self, thing: str) -> float:
        """Square to the cube's nearest faces. A round thing is taken as it comes."""
        straight = bearing(self.name, self.table.position(thing))
        if thing != "cube":
            return straight
        x, y, _ = min(self.table.axes(thing).T, key=lambda axis: abs(axis[2]))
        return straight + math.remainder(math.atan2(y, x) - straight, math.pi / 2)


def _wait(seconds: float) -> Iterator[None]:
    for _ in range(SPEC.steps(seconds)):
        yield


def _until(condition: Callable[[], bool]) -> Iterator[None]:
    while not condition():
        yield
