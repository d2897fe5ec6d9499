"""Whether two recordings can be of one robot: the same cameras, joints and units."""

from collections.abc import Sequence

import numpy as np

from foresightil.spec import SAME_SHAPE, RobotSpec, stretch

OTHER_UNIT = 20
"""Degrees are 57 times radians, and a gripper's per cent 100 times its share."""
MOST = 2 / 3
MOVES = 0.05
"""A value that spans less than this share of its own size is parked, which may be anywhere."""


def differences(ours: RobotSpec, theirs: RobotSpec, check_names: bool = True) -> list[str]:
    """What resampling and resizing cannot mend."""
    faults = []
    if ours.cameras.keys() != theirs.cameras.keys():
        faults.append("cameras")
    elif any(stretch(size, theirs.cameras[name]) > SAME_SHAPE for name, size in ours.cameras.items()):
        faults.append("frame shape")
    for kind in ("state", "action"):
        names = [getattr(spec, f"{kind}_names") for spec in (ours, theirs)]
        if getattr(ours, f"{kind}_size") != getattr(theirs, f"{kind}_size"):
            faults.append(f"number of {kind} values")
        elif check_names and all(names) and names[0] != names[1]:
            faults.append(f"{kind} names")
    return faults


def rescaled(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Which of a vector's values, given as (low, high) on each side, seem to be in another unit.

    A joint or a whole arm may be used in one task and parked in another, so it takes most values or a telltale range.
    """
    found = np.zeros(ours.shape[1], bool)
    for small, large in ((ours, theirs), (theirs, ours)):
        size, other, varies = abs(small).max(0), abs(large).max(0), (small[1] > small[0]) & (large[1] > large[0])
        scaled = varies & (other > OTHER_UNIT * size)
        per_cent = (abs(small[0]) < 0.3) & (abs(small[1] - 0.8) < 0.3) & (large[0] > -5) & (large[1] < 110)
        millimetres = scaled & (size > 0.05) & (other > 500 * size) & (other < 2000 * size)
        found |= scaled & (per_cent | (scaled.sum() > MOST * varies.sum())) | millimetres & (millimetres.sum() >= 3)
    return found


def apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Which values move in places that are far from each other, as after a change of order or of zero."""
    both = np.stack([ours, theirs])
    spans, gap, size = both[:, 1] - both[:, 0], both[:, 0].max(0) - both[:, 1].min(0), abs(both).max((0, 1))
    far = (spans > MOVES * size).all(0) & (gap > spans.sum(0))
    return far & (far.mean() > 1 / 4)


def value_names(spec: RobotSpec) -> list[str]:
    """A name for each state value, then each action value."""

    def named(kind: str, size: int, names: Sequence[str] | None) -> list[str]:
        return [f"{kind} {name}" for name in names or range(size)]

    return named("state", spec.state_size, spec.state_names) + named("action", spec.action_size, spec.action_names)
