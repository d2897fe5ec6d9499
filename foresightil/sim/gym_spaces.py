"""Read a robot's spec off a Gymnasium environment's spaces, and turn its observations into a controller's."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Env, Space, spaces

from foresightil.errors import ForesightError
from foresightil.sources.mapping import CAMERA_PREFIX, camera_keys
from foresightil.spec import IMAGE, STATE, RobotSpec

STATE_KEYS = (STATE, "agent_pos")
PIXELS = "pixels"
TRANSFORM = "with gymnasium.wrappers.TransformObservation"


class MisfitError(ForesightError):
    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)  # both, so that it survives the way back from a worker

    def __str__(self) -> str:
        return "The simulator {} cannot be used: {}".format(*self.args)


@dataclass(frozen=True)
class Wiring:
    name: str
    spec: RobotSpec
    keys: dict[str, str]
    """The environment's key for each of the controller's. Nested keys are joined by a slash; a plain Box has ""."""
    unused: list[str]

    @classmethod
    def of(cls, name: str, env: Env) -> Self:
        parts = dict(_leaves(env.observation_space))
        keys = _keys(name, parts)
        if not (isinstance(fps := env.metadata.get("render_fps"), int | float | np.number) and 0 < fps < math.inf):
            raise MisfitError(name, 'its rate is unknown. Set metadata["render_fps"] to its steps per second.')
        spec = RobotSpec(
            fps=float(fps),
            cameras={key: _image_size(name, own, parts[own]) for key, own in keys.items() if key != STATE},
            state_size=_state_size(name, keys[STATE], parts[keys[STATE]]) if STATE in keys else 0,
            action_size=_action_size(name, env.action_space),
        )
        return cls(name, spec, keys, [key for key in parts if key not in keys.values()])

    def observation(self, given: Any, is_goal: bool = False) -> dict[str, np.ndarray]:
        """Copies, since an environment may draw into one buffer again and again. A goal may lack the state."""
        parts = dict(_leaves(given))
        arrays = {} if self.spec.state_size else {STATE: np.zeros(0, np.float32)}
        for key, shape in self.spec.shapes.items():
            title = _title(own := self.keys[key])
            if own not in parts:
                if is_goal and key == STATE and self.spec.cameras:
                    continue
                raise MisfitError(self.name, f"{title} is missing. Return what observation_space declares.")
            array = arrays[key] = np.array(parts[own], np.float32 if key == STATE else None, order="C")
            if array.shape != shape or (key != STATE and array.dtype != np.uint8):
                fault = f"{title} is {array.dtype} of shape {array.shape}. Return what observation_space declares."
                raise MisfitError(self.name, fault)
            if key == STATE and not np.isfinite(array).all():
                raise MisfitError(self.name, f"{title} holds NaN or infinity: {array}. Keep the physics stable.")
        return arrays


def _leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping | spaces.Dict):
        for key, part in tree.items():
            yield from _leaves(part, f"{path}/{key}" if path else str(key))
    else:
        yield path, tree


def _keys(name: str, parts: dict[str, Space]) -> dict[str, str]:
    if "" in parts:
        return {IMAGE if len(parts[""].shape or ()) > 1 else STATE: ""}
    cameras = [
        f"{key.removeprefix(f'{PIXELS}/')}={key}"
        for key in parts
        if key in (IMAGE, PIXELS) or key.startswith((CAMERA_PREFIX, f"{PIXELS}/"))
    ]
    states = [(STATE, key) for key in STATE_KEYS if key in parts]
    # Named as `add` names a recording's, so that the two agree.
    if keys := camera_keys(cameras) | dict(states[:1]):
        return keys
    raise MisfitError(
        name,
        f"none of its observation's keys {list(parts)} is known. Call the state agent_pos or {STATE}, and cameras "
        f"pixels, pixels/NAME, {IMAGE} or {CAMERA_PREFIX}NAME; or join all with gymnasium.wrappers.FlattenObservation.",
    )


def _image_size(name: str, key: str, space: Space) -> tuple[int, int]:
    shape = space.shape or ()
    if len(shape) == 3 and shape[0] == 3 and shape[2] != 3:
        remedy = f"Its channels come first: apply `image.transpose(1, 2, 0)` {TRANSFORM}."
    elif len(shape) != 3 or shape[2] != 3:
        remedy = f"Make it one RGB picture, or a vector if it is the state, {TRANSFORM}."
    elif space.dtype != np.uint8:
        remedy = f"Scale it to 0..255 and convert it {TRANSFORM}."
    else:
        return shape[0], shape[1]
    fault = f"{_title(key)} is {space.dtype} of shape {shape}, and a camera gives uint8 of height x width x 3."
    raise MisfitError(name, f"{fault} {remedy}")


def _state_size(name: str, key: str, space: Space) -> int:
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
        fault = f"{_title(key)} is {space}, and the state is a Box with one axis."
        raise MisfitError(name, f"{fault} Make it one, as gymnasium.wrappers.FlattenObservation does.")
    return space.shape[0]


def _action_size(name: str, space: Space) -> int:
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        raise MisfitError(
            name,
            f"its actions are {space}, and a controller's are continuous. Give it a Box of floats, and turn those "
            "into its own actions with gymnasium.wrappers.TransformAction.",
        )
    return math.prod(space.shape)


def _title(key: str) -> str:
    return f"its observation's {key!r}" if key else "its observation"
