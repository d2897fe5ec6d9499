"""One request, read and checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foresightil.serving.cameras import CameraMatcher
from foresightil.serving.layouts import Layout, layout_of, observation_in
from foresightil.serving.wire import RequestError, unpack
from foresightil.spec import STATE, RobotSpec

MAX_PROMPT = 2000


@dataclass(frozen=True, eq=False)
class Request:
    layout: Layout
    observation: dict[str, np.ndarray]
    goal: dict[str, np.ndarray] | None
    prompt: str | None
    reset: bool
    seed: int | None
    steps: int | None


def read_request(frame: bytes | str, spec: RobotSpec, cameras: CameraMatcher) -> Request:
    message = unpack(frame)
    if "action_prefix" in message:
        # Such a client drops a reply's first rows, and the arm would jump over them.
        raise RequestError("Real-time chunking (action_prefix) is not supported. Start the client without --rtc.")
    layout, observation = layout_of(message), observation_in(message, cameras, "The request")
    if spec.state_size and STATE not in observation:
        raise RequestError(f"The request lacks {layout.state_keys[0]!r}. The state has {spec.state_size} values.")
    reset = _scalar(message, "reset", int, "true or false")
    seed = _scalar(message, "seed", int, "a whole number from 0")
    if seed is not None and seed < 0:
        raise RequestError(f"'seed' is {seed}. Send a whole number from 0.")
    prompt = _scalar(message, "prompt", str, "text")
    if prompt and len(prompt) > MAX_PROMPT:
        raise RequestError(f"'prompt' has {len(prompt):,} characters, and the limit is {MAX_PROMPT:,}.")
    steps = _scalar(message, "steps", int, "the number of actions that you execute")
    return Request(layout, observation, _goal(message.get("goal"), cameras), prompt, bool(reset), seed, steps)


def _scalar[T](message: dict[Any, Any], key: str, kind: type[T], wanted: str) -> T | None:
    value = message.get(key)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if value is not None and not isinstance(value, kind):
        raise RequestError(f"{key!r} is of type {type(value).__name__}. Send {wanted}.")
    return value


def _goal(goal: Any, cameras: CameraMatcher) -> dict[str, np.ndarray] | None:
    if goal is None:
        return None
    if isinstance(goal, np.ndarray) and len(cameras.keys) == 1:
        goal = {"images": dict.fromkeys(cameras.keys, goal)}
    if not isinstance(goal, dict):
        raise RequestError(f"'goal' must be a map like an observation, with pictures of {list(cameras.keys)}.")
    return observation_in(goal, cameras, "The goal")
