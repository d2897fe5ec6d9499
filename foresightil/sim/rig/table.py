"""The true state of the table: where things start, where they are, and which stages are done."""

import math

import mujoco
import numpy as np

from foresightil.sim.rig.kinematics import BASES, LIMITS, home, joint_targets
from foresightil.sim.rig.scene import (
    FINGER_TRAVEL,
    HALF_LID,
    HALF_OBJECT,
    LID_RADIUS,
    POT_HEIGHT,
    POT_RADIUS,
    SUBSTEPS,
    rig_model,
)

STARTS = {"cube": (0.27, 0.23, HALF_OBJECT), "can": (0.27, -0.23, HALF_OBJECT), "lid": (0.095, 0.02, HALF_LID)}
POT_START = (0.34, 0.0)
SPREAD, POT_SPREAD, TURN = 0.06, 0.025, 0.5
"""To either side."""
SEATED = LID_RADIUS - POT_RADIUS
"""A lid that is farther off centre leaves a gap."""
LEVEL = math.cos(0.1)
LOWEST, HIGHEST = np.tile(LIMITS.T, len(BASES))


class Table:
    def __init__(self, rng: np.random.Generator) -> None:
        self.model = rig_model()
        self.data = mujoco.MjData(self.model)
        self._fingers = [self.model.body(f"{arm}_finger_{side}").geomadr[0] for arm in BASES for side in (0, 1)]
        self.data.ctrl = np.concatenate([joint_targets(arm, home(arm)) for arm in BASES])
        for arm, (*angles, opening) in zip(BASES, self.data.ctrl.reshape(len(BASES), -1), strict=True):
            first = self.model.joint(f"{arm}_0").qposadr[0]
            self.data.qpos[first : first + 8] = *angles, *[opening * FINGER_TRAVEL] * 2
        self.data.mocap_pos[0, :2] = POT_START + rng.uniform(-POT_SPREAD, POT_SPREAD, 2)
        for thing, (x, y, z) in STARTS.items():
            off_x, off_y = rng.uniform(-SPREAD, SPREAD, 2)
            self.put(thing, (x + off_x, y + off_y, z), rng.uniform(-TURN, TURN))

    def put(self, thing: str, position: tuple[float, ...], heading: float = 0) -> None:
        """Lay the table. In an episode, only the arms move things."""
        self.data.joint(thing).qpos = *position, math.cos(heading / 2), 0, 0, math.sin(heading / 2)
        mujoco.mj_forward(self.model, self.data)

    def advance(self, targets: np.ndarray) -> None:
        self.data.ctrl = np.clip(targets, LOWEST, HIGHEST)
        mujoco.mj_step(self.model, self.data, SUBSTEPS)
        mujoco.mj_kinematics(self.model, self.data)  # stepping leaves the bodies one substep behind the joints

    def joints(self) -> np.ndarray:
        measured = self.data.qpos[self.model.jnt_qposadr[self.model.actuator_trnid[:, 0]]]
        return np.clip(measured * self.model.actuator_gear[:, 0], LOWEST, HIGHEST).astype(np.float32)

    def position(self, thing: str) -> np.ndarray:
        return self.data.body(thing).xpos.copy()

    def axes(self, thing: str) -> np.ndarray:
        """One in each column."""
        return self.data.body(thing).xmat.reshape(3, 3).copy()

    def tip(self, arm: str) -> np.ndarray:
        return self.data.site(f"{arm}_tip").xpos.copy()

    def is_touched(self, thing: str) -> bool:
        body, bodies = self.model.body(thing).id, self.model.geom_bodyid
        pairs = self.data.contact.geom
        return any(geom in self._fingers for geom in pairs[(bodies[pairs] == body).any(1)].ravel().tolist())

    def is_placed(self, thing: str) -> bool:
        """Whether an object lies in the pot, or the lid rests on it, let go."""
        x, y, z = self.position(thing) - self.position("pot")
        if thing == "lid":
            on_rim = abs(z - POT_HEIGHT - HALF_LID) < HALF_LID and self.axes(thing)[2, 2] > LEVEL
            there = math.hypot(x, y) < SEATED and on_rim
        else:
            there = math.hypot(x, y) < POT_RADIUS and z < POT_HEIGHT - HALF_OBJECT
        return bool(there) and not self.is_touched(thing)

    def stages(self) -> list[bool]:
        return [self.is_placed(thing) for thing in STARTS]
