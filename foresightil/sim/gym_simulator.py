"""A user's Gymnasium environment as a simulator. Each episode makes its own, and closes it."""

import math
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from foresightil.errors import ForesightError
from foresightil.sim.gym_guard import guarded, remark
from foresightil.sim.gym_name import GymName, make_importable
from foresightil.sim.gym_spaces import MisfitError, Wiring
from foresightil.sim.interface import Simulator, Start
from foresightil.sim.opengl import load_triton_first
from foresightil.spec import STATE, Observation

SEEDS = 2**31
"""Ours are longer than numpy's legacy generator and C libraries take."""
SUCCESS_KEYS = ("is_success", "success")
SAME_STATE, SAME_PICTURE = 1e-4, 1.0
"""The mean difference up to which two resets count as the same. A GPU's pictures vary a little."""


class GymSimulator(Simulator):
    """`gym_class` fills in the rest."""

    named: ClassVar[GymName]
    wiring: ClassVar[Wiring]
    one_at_a_time = True  # many engines keep one world, or one OpenGL context, for the whole process
    figure_titles: ClassVar[dict[str, str]] = {
        "score": "score",
        "success": "success",
        "max_reward": "highest reward",
        "return": "sum of rewards",
    }

    def __init__(self, seed: int, task: str | None = None) -> None:
        super().__init__(seed)
        self.name, self._ended, self._judged = self.wiring.name, False, False
        self._score: float | None = None
        self._rewards: list[float] = []
        self.env = _make(self.name, self.named)
        with _closed_on_failure(self.name, self.env), guarded(self.name, "in reset"):
            observation, _ = self.env.reset(seed=seed % SEEDS, options={"task": task} if task else None)
            self._seen = self.wiring.observation(observation)

    @classmethod
    def begin(cls, start: Start) -> Self:
        return cls(start.seed, start.task)

    @property
    def done(self) -> bool:
        return self._ended or super().done

    def observe(self) -> Observation:
        return self._seen

    def step(self, action: np.ndarray) -> None:
        if self.done:  # a replay of an environment with chance in it may end sooner
            return
        with guarded(self.name, "in step"):
            observation, reward, terminated, truncated, info = self.env.step(self._in_space(action))
            self._seen, self._ended = self.wiring.observation(observation), bool(terminated or truncated)
            self._rewards.append(self._number("its reward", reward))
            self._score = self._number('info["score"]', info["score"]) if "score" in info else self._score
            verdicts = [bool(info[key]) for key in SUCCESS_KEYS if key in info]
        self.succeeded, self._judged = any(verdicts), self._judged or bool(verdicts)
        self.steps += 1
        if self.done and not self._judged:
            remark(f'An episode of {self.name} gave no info["is_success"] or info["success"], and counts as failed.')

    def figures(self) -> dict[str, float]:
        return {
            "score": float(self.succeeded) if self._score is None else self._score,
            "success": float(self.succeeded),
            "max_reward": max(self._rewards, default=0.0),
            "return": math.fsum(self._rewards),
        }

    def goal(self) -> Observation | None:
        if not self.env.has_wrapper_attr("goal_observation"):
            return None
        with guarded(self.name, "in goal_observation"):
            return self.wiring.observation(self.env.get_wrapper_attr("goal_observation")(), is_goal=True)

    def picture(self, size: int) -> np.ndarray:
        return np.array(ImageOps.pad(self._rendered() or self._as_seen(size), (size, size)))

    def demonstrator(self, rng: np.random.Generator, sloppy: bool = False) -> Callable[[], np.ndarray]:
        if not self.env.has_wrapper_attr("demonstrator"):
            raise ForesightError(
                f"The simulator {self.name} has no scripted demonstrator. Use `foresightil add` for recordings of it, "
                "or give the environment a method demonstrator(rng, sloppy)."
            )
        with guarded(self.name, "in demonstrator"):
            script = self.env.get_wrapper_attr("demonstrator")(rng, sloppy)

        def act() -> np.ndarray:
            with guarded(self.name, "in demonstrator"):
                return self._in_space(script()).astype(np.float32).ravel()

        return act

    def close(self) -> None:
        _close(self.name, self.env)

    def _in_space(self, action: Any) -> np.ndarray:
        space: Any = self.env.action_space
        if np.size(action) != space.low.size or not np.isfinite(action).all():
            raise ForesightError(f"An action of {self.name} is {space.low.size} finite numbers, not {action}.")
        return np.reshape(action, space.shape).astype(space.dtype).clip(space.low, space.high)

    def _number(self, what: str, value: Any) -> float:
        if not math.isfinite(number := float(np.asarray(value).item())):
            raise MisfitError(self.name, f"{what} is {number}. Make it a finite number.")
        return number

    def _rendered(self) -> Image.Image | None:
        if self.env.render_mode == "rgb_array":
            try:
                with guarded(self.name, "in render", "The video shows its observations instead. Mend that"):
                    return Image.fromarray(np.asarray(self.env.render())).convert("RGB")
            except ForesightError as error:
                remark(str(error))
        return None

    def _as_seen(self, size: int) -> Image.Image:
        if cameras := self.wiring.spec.cameras:
            return Image.fromarray(self._seen[next(iter(cameras))])
        canvas, state = Image.new("RGB", (size, size)), np.array2string(self._seen[STATE], 36, precision=2)
        ImageDraw.Draw(canvas).text((8, 8), f"For pictures, add render_mode=rgb_array.\n\nstep {self.steps}\n{state}")
        return canvas


@cache
def gym_class(name: str, root: Path | None) -> type[GymSimulator]:
    """Imports the user's module, and tries the environment out."""
    named = GymName.parse(name, root)
    if named.module:
        make_importable(root)
        load_triton_first()
        with guarded(name, f"as {named.module} was imported"):
            import_module(named.module)
    env = _make(name, named)
    with _closed_on_failure(name, env), guarded(name, "as its spaces were read"):
        wiring, registration, tasks = Wiring.of(name, env), env.spec, env.metadata.get("tasks", ())
        if not (registration and registration.max_episode_steps):
            raise MisfitError(name, "it has no step limit. Add max_episode_steps=N to its name, or to register().")
        if not (isinstance(tasks, list | tuple) and all(isinstance(task, str) and task for task in tasks)):
            raise MisfitError(name, f'metadata["tasks"] is {tasks!r}. Make it a list of names.')
    _close(name, env)
    fields = {"named": named, "wiring": wiring, "max_steps": registration.max_episode_steps, "tasks": tuple(tasks)}
    simulator: type[GymSimulator] = type(named.env_id, (GymSimulator,), fields)
    if not multiprocessing.parent_process():  # its workers need not try and say it all again
        if wiring.unused:
            remark(f"Of the observations of {name}, the controller does not see {', '.join(wiring.unused)}.")
        if not registration.nondeterministic:
            _require_repeatable(simulator)
    return simulator


def _require_repeatable(simulator: type[GymSimulator]) -> None:
    """Otherwise the modes would be compared on different starts, and a video would not show what happened."""
    seen = []
    for _ in range(2):
        with closing(simulator(0, next(iter(simulator.tasks), None))) as world:
            seen.append(world.observe())
    first, second = seen
    for key in simulator.wiring.spec.shapes:
        if np.abs(first[key].astype(float) - second[key]).mean() > (SAME_STATE if key == STATE else SAME_PICTURE):
            raise MisfitError(
                simulator.wiring.name,
                "two resets with one seed gave different starts. In reset, call super().reset(seed=seed), and draw "
                "from self.np_random. If that cannot be, register it with nondeterministic=True.",
            )


def _make(name: str, named: GymName) -> gymnasium.Env:
    # A library may have the name of the user's file, and is found first.
    found = f", which is {getattr(sys.modules[named.module], '__file__', 'built in')}" if named.module else ""
    with guarded(name, "as it was made", f"Check its id, its arguments and its module{found}"):
        return gymnasium.make(named.env_id, **{"disable_env_checker": True} | named.arguments)


def _close(name: str, env: gymnasium.Env) -> None:
    with guarded(name, "in close"):
        env.close()


@contextmanager
def _closed_on_failure(name: str, env: gymnasium.Env) -> Iterator[None]:
    try:
        yield
    except BaseException:
        _close(name, env)
        raise
