"""Where each kind of client puts its pictures and state, and what its stock code does with a reply."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from foresightil.serving.cameras import CameraMatcher
from foresightil.serving.wire import RequestError
from foresightil.spec import STATE


@dataclass(frozen=True)
class Layout:
    name: str
    state_keys: tuple[str, ...]
    """Joined in this order."""
    steps: int | None = None
    """The actions that the stock client executes for each request."""
    takes_fewer: bool = False
    """It asks again when a shorter reply runs out."""
    rows: int | None = None
    """The rows that it demands of a reply, whatever it executes."""
    rehearses: bool = False
    """It makes one request before each episode, and throws the reply's chunk away."""


OWN = Layout("own", (STATE,))
DROID = Layout("DROID", ("observation/joint_position", "observation/gripper_position"), steps=8, rows=10)
LIBERO = Layout("LIBERO", ("observation/state",), steps=5)
ALOHA = Layout("ALOHA", ("state",), steps=25)
ALOHA_SIM = Layout("ALOHA simulator", ("state",), steps=10)
YAM = Layout("YAM", ("state",), steps=15, takes_fewer=True, rehearses=True)


def layout_of(message: Mapping[Any, Any]) -> Layout:
    keys = [key for key in message if isinstance(key, str)]
    if any(key.startswith("observation.") for key in keys):
        return OWN
    if any(key in keys for key in (*DROID.state_keys, "observation/exterior_image_1_left")):
        return DROID
    if any(key.startswith("observation/") for key in keys):
        return LIBERO
    if "images" not in keys and "state" not in keys:
        return OWN
    pictures = _pictures(message)
    if not any(map(_channels_first, pictures.values())):
        return YAM
    return ALOHA_SIM if list(pictures) == ["cam_high"] else ALOHA


def observation_in(message: Mapping[Any, Any], cameras: CameraMatcher, what: str) -> dict[str, np.ndarray]:
    """Under the bundle's keys, channels last, with nothing copied or resized. A state that is absent stays so."""
    observation = {}
    for key, picture in cameras.match(_pictures(message), what).items():
        if not isinstance(picture, np.ndarray):
            raise RequestError(f"{what}'s {key!r} is not an array. Send a numpy array of uint8.")
        observation[key] = picture.transpose(1, 2, 0) if _channels_first(picture) else picture
    state_keys = layout_of(message).state_keys
    if any(key in message for key in state_keys):
        observation[STATE] = np.concatenate([_vector(message, key, what) for key in state_keys])
    return observation


def _pictures(message: Mapping[Any, Any]) -> dict[str, Any]:
    if isinstance(nested := message.get("images"), dict):
        return {key: value for key, value in nested.items() if isinstance(key, str)}
    return {
        key: value
        for key, value in message.items()
        if isinstance(key, str)
        and key != "goal"
        and (np.ndim(value) == 3 if isinstance(value, np.ndarray) else key.startswith("observation.image"))
    }


def _channels_first(picture: Any) -> bool:
    return isinstance(picture, np.ndarray) and picture.ndim == 3 and picture.shape[0] == 3 != picture.shape[2]


def _vector(message: Mapping[Any, Any], key: str, what: str) -> np.ndarray:
    if key not in message:
        raise RequestError(f"{what} lacks {key!r}, which is part of the state.")
    try:
        vector = np.atleast_1d(message[key])
    except ValueError:  # a ragged list
        vector = np.array(None)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise RequestError(f"{what}'s {key!r} is not a flat array of numbers.")
    return vector
