"""Whether two recordings can be of one robot: the same cameras, joints and units."""

from collections.abc import Sequence

import numpy as np

from foresightil.spec import RobotSpec

SAME_SHAPE = 0.02
"""Frames are resized to the workspace's only if that stretches them by less than this share."""
OTHER_UNIT = 20
"""Degrees are 57 times radians, and a gripper's per cent 100 times its share."""
MOVES = 0.3
"""A value that spans less than this share of its own size tells nothing of its unit."""


def differences(ours: RobotSpec, theirs: RobotSpec, check_names: bool = True) -> list[str]:
    """What resampling and resizing cannot mend."""
    faults = []
    if ours.cameras.keys() != theirs.cameras.keys():
        faults.append("cameras")
    elif any(_stretch(size, theirs.cameras[name]) > SAME_SHAPE for name, size in ours.cameras.items()):
        faults.append("frame shape")
    for kind in ("state", "action"):
        names = [getattr(spec, f"{kind}_names") for spec in (ours, theirs)]
        if getattr(ours, f"{kind}_size") != getattr(theirs, f"{kind}_size"):
            faults.append(f"number of {kind} values")
        elif check_names and all(names) and names[0] != names[1]:
            faults.append(f"{kind} names")
    return faults


def out_of_range(ours: np.ndarray, theirs: np.ndarray) -> list[int]:
    """The values whose (low, high) cannot be in one unit, order or direction on both sides."""
    both = np.stack([ours, theirs])
    spans, sizes = both[:, 1] - both[:, 0], abs(both).max(1)
    moving = (spans > MOVES * sizes).all(0) & (spans > 0.01).all(0)
    rescaled = moving & (sizes.max(0) > OTHER_UNIT * sizes.min(0))
    apart = (spans > 0).all(0) & (both[:, 0].max(0) - both[:, 1].min(0) > 2 * spans.sum(0))
    # One joint may have been parked elsewhere; a change of order or unit shows in at least two.
    far = apart & (abs(both.mean(1)[0] - both.mean(1)[1]) > MOVES * sizes.max(0))
    return np.flatnonzero(rescaled | (far & (far.sum() >= min(2, len(far))))).tolist()


def value_names(spec: RobotSpec) -> list[str]:
    """A name for each state value, then each action value."""

    def named(kind: str, size: int, names: Sequence[str] | None) -> list[str]:
        return [f"{kind} {name}" for name in names or range(size)]

    return named("state", spec.state_size, spec.state_names) + named("action", spec.action_size, spec.action_names)


def _stretch(size: tuple[int, int], to: tuple[int, int]) -> float:
    return abs(size[0] * to[1] / (size[1] * to[0]) - 1)
