"""What a robot sees and does: its cameras, state, actions and rate."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from foresightil.errors import ObservationError

STATE = "observation.state"
ACTION = "action"
IMAGE = "observation.image"

type Observation = Mapping[str, Any]
Role = Literal["expert", "play"]
Mode = Literal["policy", "plan", "gated"]
MODES: tuple[Mode, ...] = ("policy", "plan", "gated")
MODE_TITLES = {"policy": "policy alone", "plan": "always plan", "gated": "gated"}
SAME_SHAPE = 0.02
"""Frames are resized to the workspace's only if that stretches them by less than this share."""


def stretch(size: Sequence[int], to: Sequence[int]) -> float:
    return abs(size[0] * to[1] / (size[1] * to[0]) - 1)


class RobotSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    fps: float
    cameras: dict[str, tuple[int, int]]
    """Height and width by observation key."""
    state_size: int
    action_size: int
    state_names: tuple[str, ...] | None = None
    action_names: tuple[str, ...] | None = None

    @property
    def unnamed(self) -> "RobotSpec":
        return self.model_copy(update={"state_names": None, "action_names": None})

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The keys that an observation must have, with their shapes."""
        images = {key: (*size, 3) for key, size in self.cameras.items()}
        return {**images, STATE: (self.state_size,)} if self.state_size else {**images}

    def steps(self, seconds: float) -> int:
        return max(1, round(seconds * self.fps))

    def check(self, observation: Observation, any_size: bool = False) -> dict[str, np.ndarray]:
        """The observation's arrays, or an error that says how they differ from the spec."""
        if not isinstance(observation, Mapping):
            raise ObservationError(f"An observation is a dict with {self.shapes}, not {type(observation).__name__}.")
        arrays = {STATE: np.zeros(0, np.float32)}
        for key, shape in self.shapes.items():
            if key not in observation:
                raise ObservationError(
                    f"The observation lacks {key!r}. It has {list(observation)}; give {self.shapes}."
                )
            try:
                array = np.asarray(observation[key], np.float32 if key == STATE else None)
            except (TypeError, ValueError) as error:
                raise ObservationError(f"{key!r} must be an array of numbers with shape {shape}: {error}") from None
            if array.shape != shape and not (any_size and key != STATE and array.shape[2:] == (3,)):
                layout = "" if key == STATE else " (height, width, RGB)"
                raise ObservationError(f"{key!r} has shape {array.shape}; the bundle was trained on {shape}{layout}.")
            if key == STATE and not np.isfinite(array).all():
                raise ObservationError(f"{key!r} holds NaN or infinity: {array}.")
            if key != STATE and array.dtype != np.uint8:
                raise ObservationError(f"{key!r} has dtype {array.dtype}; images are uint8 from 0 to 255.")
            arrays[key] = array
        return arrays

    def __str__(self) -> str:
        cameras = ", ".join(f"{key} {height} x {width}" for key, (height, width) in self.cameras.items())
        return f"{self.fps:g} Hz; {cameras or 'no camera'}; {self.state_size} state, {self.action_size} action values"
