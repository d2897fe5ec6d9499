"""The arms' dimensions, and the joint angles that put a gripper at a pose.

Metres and radians. From the arms, x points across the table, y to the left and z up.
"""

import math
from typing import NamedTuple

import numpy as np

BASES = {"left": (-0.08, 0.2), "right": (-0.08, -0.2)}
SHOULDER_HEIGHT, UPPER_ARM, FOREARM = 0.07, 0.3, 0.3
HAND = 0.15
"""From the wrist, where the last three axes meet, to the point between the fingertips."""
LIMITS = np.array([(-2.6, 2.6), (-1.2, 1.6), (-1.4, 1.4), (-1.7, 1.7), (-1.57, 1.57), (-2.1, 2.1), (0, 1)])
"""Of base, shoulder, elbow, wrist pitch, wrist yaw, wrist roll and gripper. With all at zero, the upper arm stands
upright and the rest points along x."""


class Pose(NamedTuple):
    x: float
    y: float
    z: float
    heading: float
    tilt: float
    """Of the fingers, from straight down towards the heading."""
    lean: float
    """And to its side."""
    opening: float


def home(arm: str) -> Pose:
    x, y = BASES[arm]
    return Pose(x + 0.25, y, 0.17, heading=0, tilt=0.5, lean=0, opening=1)


def bearing(arm: str, point: np.ndarray) -> float:
    """The heading at which the wrist need not roll."""
    x, y = BASES[arm]
    return math.atan2(point[1] - y, point[0] - x)


def joint_targets(arm: str, pose: Pose) -> np.ndarray:
    """Six angles and the opening. Towards a pose out of reach, the arm stretches."""
    hand = _about_z(pose.heading) @ _about_y(math.pi / 2 - pose.tilt) @ _about_z(pose.lean)
    x, y, z = np.subtract(pose[:3], (*BASES[arm], SHOULDER_HEIGHT)) - HAND * hand[:, 0]
    base, out = math.atan2(y, x), math.hypot(x, y)
    cosine = (out**2 + z**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM)
    bend = math.acos(min(1, max(-1, cosine)))
    shoulder = math.atan2(out, z) - math.atan2(FOREARM * math.sin(bend), UPPER_ARM + FOREARM * math.cos(bend))
    elbow = bend - math.pi / 2
    wrist = (_about_z(base) @ _about_y(shoulder + elbow)).T @ hand
    pitch, yaw = math.atan2(-wrist[2, 0], wrist[0, 0]), math.asin(wrist[1, 0])
    roll = math.atan2(-wrist[1, 2], wrist[1, 1])
    return np.clip([base, shoulder, elbow, pitch, yaw, roll, pose.opening], *LIMITS.T)


def _about_y(angle: float) -> np.ndarray:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])


def _about_z(angle: float) -> np.ndarray:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
