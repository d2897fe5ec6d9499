"""Simulators and their scripted demonstrators, behind one interface."""

from importlib import import_module

from foresightil.errors import ForesightError, SettingsError
from foresightil.sim.interface import Simulator
from foresightil.spec import IMAGE, RobotSpec

# Named rather than imported, so that only the simulator in use is loaded.
SIMULATORS = {
    "pusht": (
        "foresightil.sim.pusht",
        "PushT",
        RobotSpec(fps=10, cameras={IMAGE: (96, 96)}, state_size=2, action_size=2),
        ("gym-pusht", "pymunk"),
    ),
}


def simulator_spec(name: str) -> RobotSpec:
    if name not in SIMULATORS:
        raise SettingsError(f"simulator: {name!r} is unknown. Choose {', '.join(SIMULATORS)}, or null for none.")
    return SIMULATORS[name][2]


def simulator_libraries(name: str) -> tuple[str, ...]:
    return SIMULATORS[name][3]


def simulator_class(name: str) -> type[Simulator]:
    simulator_spec(name)
    module, attribute, *_ = SIMULATORS[name]
    try:
        return getattr(import_module(module), attribute)
    except ImportError as error:
        raise ForesightError(
            f"The simulator {name} cannot be loaded: {error}. If that names libGL or another system library, "
            "run `pip install --force-reinstall --no-deps 'opencv-python-headless<4.15'`."
        ) from None


def require_fit(simulator: str, spec: RobotSpec) -> None:
    if (theirs := simulator_spec(simulator)) != spec.unnamed:
        raise SettingsError(
            f"The simulator {simulator} is not the robot that was recorded.\n  {simulator}: {theirs}\n"
            f"  recorded: {spec}\nSet simulator=null, or choose other arrays with `foresightil add`."
        )
