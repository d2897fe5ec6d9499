"""The YAM vendor's state and action: the left arm's joints and gripper, then the right's."""

from collections.abc import Sequence
from dataclasses import replace

from foresightil.sources.streams import Vector

ARMS = ("left", "right")
# For one arm: its joints, its gripper, and the command to each.
RECORDED = ("{}-joint_pos", "{}-gripper_pos", "action-{}-joint", "action-{}-gripper")
EXPORTED = ("/{}-arm-state", "/{}-ee-state", "/{}-arm-action", "/{}-ee-action")
STREAMED = ("/{}-robot-state", "/{}-gripper-state", "/{}-command-state", "/{}-command-gripper-state")


def layout(
    vectors: dict[str, Vector], patterns: Sequence[str], arms: Sequence[str] = ARMS
) -> tuple[list[str], list[str]] | None:
    """The state's keys and the action's, if these are the vendor's. Names their values as its LeRobot export does."""
    keys = {arm: [pattern.format(arm) for pattern in patterns] for arm in arms}
    keys = {arm: own for arm, own in keys.items() if vectors.keys() & own}
    if not keys or not all(key in vectors for own in keys.values() for key in own):
        return None
    for arm, own in keys.items():
        for key in own[::2]:
            vectors[key] = _named(vectors[key], [f"{arm}_joint_{number}" for number in range(vectors[key].width)])
        for key in own[1::2]:
            vectors[key] = _named(vectors[key], [f"{arm}_gripper"])
    return [key for own in keys.values() for key in own[:2]], [key for own in keys.values() for key in own[2:]]


def _named(vector: Vector, names: list[str]) -> Vector:
    return vector if vector.names or len(names) != vector.width else replace(vector, names=tuple(names))
