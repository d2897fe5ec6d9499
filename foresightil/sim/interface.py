"""What the pipeline asks of a simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import ClassVar, NamedTuple, Self

import numpy as np

from foresightil.spec import Observation


class Start(NamedTuple):
    """All that an episode's beginning depends on."""

    seed: int
    task: str | None = None
    """One of the simulator's `tasks`, if it names any."""
    stored: int | None = None
    """In an evaluation, its number among the starts of its task. A benchmark's stored starts are used only then."""


class Simulator(ABC):
    """One episode, from the start that `seed` picks."""

    max_steps: ClassVar[int]
    figure_titles: ClassVar[dict[str, str]]
    """The keys of `figures`, which include "score" and "success", with their names for people."""
    tasks: ClassVar[tuple[str, ...]] = ()
    """As its recordings name them. Empty if it has only one."""
    one_at_a_time: ClassVar[bool] = False
    """Whether a process must close an episode before it begins the next."""
    demonstrations: ClassVar[int] = 200
    """How many `record` makes by default."""
    memory_gb: ClassVar[float] = 1.0
    """Of a process that runs it, with the controller."""

    def __init__(self, seed: int) -> None:
        self.steps = 0
        self.succeeded = False

    @classmethod
    def begin(cls, start: Start) -> Self:
        return cls(start.seed)

    @classmethod
    def replayed(cls, start: Start, actions: np.ndarray, steps: Sequence[int]) -> Iterator[Self]:
        """The episode as it was before each of these steps, and at its end."""
        with closing(cls.begin(start)) as world:
            for part in np.split(actions, list(steps)):
                for action in part:
                    world.step(action)
                yield world

    def goal(self) -> Observation | None:
        """The pictures that this episode should end with, if it has a goal of its own."""
        return None

    def reward(self) -> float:
        """How near the task is to being done now, by the true state. Only a study's baseline is told."""
        return self.figures()["score"]

    def close(self) -> None:  # noqa: B027
        """Free what the episode holds."""

    @property
    def done(self) -> bool:
        return self.succeeded or self.steps >= self.max_steps

    @abstractmethod
    def observe(self) -> Observation:
        """What a controller may see. Stepping renders nothing, so that only frames in use are paid for."""

    @abstractmethod
    def step(self, action: np.ndarray) -> None: ...

    @abstractmethod
    def figures(self) -> dict[str, float]:
        """How the episode has gone so far. Higher is better."""

    @abstractmethod
    def picture(self, size: int) -> np.ndarray:
        """A square RGB view for people."""

    @abstractmethod
    def demonstrator(self, rng: np.random.Generator, sloppy: bool = False) -> Callable[[], np.ndarray]:
        """A script that reads the true state and returns the next action. A sloppy one makes play data."""
