"""Simulators and their scripted demonstrators, behind one interface."""

from collections.abc import Collection
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

from foresightil.errors import ForesightError, SettingsError
from foresightil.sim.gym_name import GymName, current_root, is_gym
from foresightil.sim.interface import Simulator
from foresightil.spec import IMAGE, RobotSpec

if TYPE_CHECKING:
    from foresightil.sim.gym_simulator import GymSimulator

type Layout = Literal["diffusion", "yam", "libero"]


class Registered(NamedTuple):
    module: str
    attribute: str
    spec: RobotSpec
    libraries: tuple[str, ...]
    layout: Layout
    """Of its recordings."""


_PUSHT = Registered(
    "foresightil.sim.pusht",
    "PushT",
    RobotSpec(fps=10, cameras={IMAGE: (96, 96)}, state_size=2, action_size=2),
    ("gym-pusht", "pymunk"),
    "diffusion",
)
# Named rather than imported, so that only the simulator in use is loaded.
SIMULATORS = {
    "pusht": _PUSHT,
    "pusht-multi": _PUSHT._replace(module="foresightil.sim.pusht_multi", attribute="MultiGoalPushT"),
    "pusht-goal-recoloured": _PUSHT._replace(module="foresightil.sim.pusht_recoloured", attribute="RecolouredGoal"),
    "pusht-block-recoloured": _PUSHT._replace(module="foresightil.sim.pusht_recoloured", attribute="RecolouredBlock"),
    "libero-goal": Registered(
        "foresightil.sim.libero.simulator",
        "LiberoGoal",
        RobotSpec(
            fps=20,
            cameras={f"observation.images.{name}": (128, 128) for name in ("image", "wrist_image")},
            state_size=8,
            action_size=7,
        ),
        ("hf-libero", "mujoco", "robosuite"),
        "libero",
    ),
    "blockpush": Registered(
        "foresightil.sim.blockpush.simulator",
        "BlockPush",
        RobotSpec(fps=10, cameras={IMAGE: (96, 96)}, state_size=2, action_size=2),
        ("mujoco",),
        "diffusion",
    ),
    "rig": Registered(
        "foresightil.sim.rig.simulator",
        "Rig",
        RobotSpec(
            fps=30,
            cameras={f"observation.images.{name}": (96, 128) for name in ("left_wrist", "right_wrist", "top")},
            state_size=14,
            action_size=14,
        ),
        ("mujoco",),
        "yam",
    ),
}


def require_known(name: str) -> None:
    """Without loading the simulator."""
    if is_gym(name):
        GymName.parse(name, current_root())
    elif name not in SIMULATORS:
        raise SettingsError(
            f"simulator: {name!r} is unknown. Choose {', '.join(SIMULATORS)}, gym:MODULE:ENV_ID for a Gymnasium "
            "environment, or null for none."
        )


def registered(name: str) -> Registered:
    """A Gymnasium environment is loaded to find its spec."""
    if is_gym(name):
        own = _gym_class(name)
        return Registered(own.__module__, own.__name__, own.wiring.spec, ("gymnasium",), "diffusion")
    require_known(name)
    return SIMULATORS[name]


def simulator_spec(name: str) -> RobotSpec:
    return registered(name).spec


def simulator_libraries(name: str) -> tuple[str, ...]:
    return registered(name).libraries


def simulator_class(name: str) -> type[Simulator]:
    if is_gym(name):
        return _gym_class(name)
    module, attribute, *_ = registered(name)
    try:
        return getattr(import_module(module), attribute)
    except ImportError as error:
        raise ForesightError(
            f"The simulator {name} cannot be loaded: {error}. If that names libGL or another system library, "
            "run `uv pip install --force-reinstall --no-deps 'opencv-python-headless<4.15'`."
        ) from None


def require_fit(simulator: str, spec: RobotSpec) -> None:
    if (theirs := simulator_spec(simulator)) != spec.unnamed:
        raise SettingsError(
            f"The simulator {simulator} is not the robot that was recorded.\n  {simulator}: {theirs}\n"
            f"  recorded: {spec}\nSet simulator=null, or choose other arrays with `foresightil add`."
        )


def require_shared_task(simulator: str, taught: Collection[str]) -> None:
    """Only a Gymnasium environment is asked, since it is loaded for its spec anyway."""
    if is_gym(simulator) and (offered := _gym_class(simulator).tasks) and not set(offered) & set(taught):
        raise SettingsError(
            f"The simulator {simulator} has none of the demonstrations' tasks {sorted(taught)}. Its tasks are "
            f"{list(offered)}. Name a source's task with `foresightil add SOURCE --task NAME`, or set simulator=null."
        )


def _gym_class(name: str) -> type["GymSimulator"]:
    from foresightil.sim.gym_simulator import gym_class  # late, since it imports Gymnasium

    return gym_class(name, current_root())
