"""Whether the robot of lerobot-rollout is the one that the bundle learnt on, asked before it connects."""

import math
import traceback
from dataclasses import dataclass

from foresightil.errors import SettingsError
from foresightil.spec import STATE
from lerobot_policy_foresightil.configuration_foresightil import ForesightILConfig


@dataclass(frozen=True)
class Robot:
    fps: float
    state_names: list[str]
    action_names: list[str]
    """In the order in which LeRobot will hand out an action's values."""


def robot_being_set_up() -> Robot | None:
    """None outside lerobot-rollout.

    LeRobot gives a policy bare vectors, at any rate, and keeps the robot's own order of joints without a word unless
    all their names match. Nothing but its own variables tells what it is about to do.
    """
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "build_rollout_context":
            known = frame.f_locals
            state = known["dataset_features"].get(STATE, {})
            return Robot(known["cfg"].fps, list(state.get("names", ())), list(known["ordered_action_keys"]))
    return None


def state_columns(config: ForesightILConfig, robot: Robot) -> list[int]:
    """Where in the robot's state the bundle's values lie. It refuses another rate, and joints that it cannot match."""
    spec, actions, states = config.spec, config.action_feature_names, config.state_feature_names
    if not math.isclose(robot.fps, spec.fps, rel_tol=0.01):
        raise SettingsError(
            f"The bundle's actions are for {spec.fps:g} Hz, and the robot would run at {robot.fps:g}. "
            f"Give --fps={spec.fps:g}."
        )
    if len(actions) != spec.action_size or actions != robot.action_names:
        raise _mismatch("action", spec.action_size, actions, robot.action_names)
    if not len(states) == len(set(states) & set(robot.state_names)) == spec.state_size:
        raise _mismatch("state", spec.state_size, states, robot.state_names)
    return [robot.state_names.index(name) for name in states]


def _mismatch(kind: str, size: int, ours: list[str], theirs: list[str]) -> SettingsError:
    return SettingsError(
        f"The bundle's {kind} has {size} values, {f'named {ours}' if ours else 'without names'}, and the robot's has "
        f"{theirs}. If this is the robot that was recorded, list its names in the order of the recordings: "
        f"--policy.{kind}_names=NAME,NAME,..."
    )
