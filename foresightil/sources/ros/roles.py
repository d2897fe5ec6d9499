"""Which topics are the state and the action, where their names leave no doubt."""

import re

from foresightil.sources.streams import Vector

FOLLOWER = {"follower", "puppet", "slave"}
TOLD = {"leader", "master", "command", "commands", "commanded", "cmd", "action", "actions", "target", "trajectory"}
GENERAL = {"joint", "joints", "state", "states", "position", "positions", "arm", "robot", "controller", "forward"}


def roles(vectors: dict[str, Vector]) -> tuple[list[str] | None, list[str] | None]:
    told = [key for key in vectors if TOLD.intersection(_words(key))]
    seen = [key for key in vectors if key not in told]
    seen = [key for key in seen if FOLLOWER.intersection(_words(key))] or seen
    state, action = ({_part(key): key for key in keys} for keys in (seen, told))
    if seen and len(seen) == len(state) == len(told) and state.keys() == action.keys():
        return [state[part] for part in sorted(state)], [action[part] for part in sorted(state)]
    if len(seen) != 1:
        return None, None
    # A lone command may be a base's or a gripper's, so it must also be for these joints.
    joints, command = vectors[seen[0]], vectors[told[0]] if len(told) == 1 else None
    if command and command.width == joints.width and set(command.names or ()) <= set(joints.names or ()):
        return seen, told
    return seen, None


def _words(key: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", key.lower())


def _part(key: str) -> tuple[str, ...]:
    """Which part of the robot a topic is about: ("left",) or ("left", "gripper")."""
    return tuple(word for word in _words(key) if word not in FOLLOWER | TOLD | GENERAL)
