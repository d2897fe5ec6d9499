"""One connection's episodes: when each begins, what it aims at, and what a reply holds."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from foresightil.control.controller import Controller
from foresightil.control.decider import Decision
from foresightil.control.prompts import goal_in, plain
from foresightil.serving.layouts import OWN
from foresightil.serving.listener import log
from foresightil.serving.options import ServerOptions
from foresightil.serving.request import Request
from foresightil.serving.wire import RequestError
from foresightil.spec import STATE

type Begin = Callable[[Controller], None]


class Conversation:
    """For each request: `prepare` if it `opens_episode`, then `answer`. Only `answer` runs the models."""

    def __init__(self, served: Controller, options: ServerOptions, begin: Begin | None, blind: bool) -> None:
        self._served, self._options, self._begin, self._blind = served, options, begin, blind
        self._controller = served.fork()
        self._prompt: str | None = None
        self._goal: dict[str, np.ndarray] | None = None
        self._task: str | None = None
        self._starting = self._rehearsing = False
        self._ends_at = -math.inf

    def opens_episode(self, request: Request) -> bool:
        return (
            request.reset
            or self._rehearsing
            or self._is_after_a_break(request)
            or self._changes_prompt(request)
            or (request.goal is not None and not _same(request.goal, self._goal))
            or self._steps(request) != self._controller.steps
        )

    def prepare(self, request: Request) -> None:
        """End the episode before, which may take as long as writing its recording."""
        # Nothing marks a throw-away request. It is a stock client's first after a break, and never two in a row.
        stock = not request.reset and request.seed is None and request.steps is None
        self._rehearsing = (
            request.layout.rehearses and stock and self._is_after_a_break(request) and not self._rehearsing
        )
        if request.goal is not None or request.reset or self._changes_prompt(request):
            self._goal = request.goal
        self._prompt = self._prompt if request.prompt is None else request.prompt
        self._task = goal_named(self._served, self._prompt) if self._goal is None else None
        if (steps := self._steps(request)) != self._controller.steps:
            self.finish()
            self._controller = self._served.fork(steps=steps)
        self._warn_of_short_replies(request)
        if self._begin and not self._rehearsing:
            self._begin(self._controller)
        self.finish()
        self._starting = True

    def answer(self, request: Request) -> dict[str, Any]:
        rows = max(request.layout.rows or 0, self._controller.steps)
        if self._rehearsing:
            reply = self._rehearse(request, rows)
        else:
            reply = self._reply(self._decide(self._controller, request), rows)
        self._ends_at = time.monotonic() + self._options.pause_after(self._controller.steps, self._served.spec.fps)
        return reply

    def finish(self) -> None:
        self._controller.finish()

    def _decide(self, controller: Controller, request: Request) -> Decision:
        if self._starting:
            controller.reset(request.seed, goal=self._goal, task=self._task)
            self._starting = False
        return controller.decide(request.observation)

    def _rehearse(self, request: Request, rows: int) -> dict[str, Any]:
        """The arm is eased to the first row, so this is a checked decision, of an episode that is then dropped."""
        scratch = self._controller.fork()
        scratch.record = None
        return self._reply(self._decide(scratch, request), rows)

    def _reply(self, decision: Decision, rows: int) -> dict[str, Any]:
        # The client's chunk broker takes one row of every array, so the rest are plain Python values.
        reply = {"actions": decision.chunk[:rows], "limited": bool(decision.limited)}
        telling = {
            "planned": bool(decision.planned),
            "gate": None if decision.gate is None else float(decision.gate),
            "late": bool(decision.late),
            "seconds": decision.seconds,
            "server_timing": {"infer_ms": 1000 * decision.seconds},
        }
        return reply if self._blind else reply | telling

    def _is_after_a_break(self, request: Request) -> bool:
        """A stock client cannot say that it took the robot home, and going on from the last action would be a leap."""
        state = request.observation.get(STATE, np.zeros(0))
        return time.monotonic() > self._ends_at or (request.layout is not OWN and self._controller.was_moved(state))

    def _changes_prompt(self, request: Request) -> bool:
        return request.prompt is not None and plain(request.prompt) != plain(self._prompt or "")

    def _steps(self, request: Request) -> int:
        layout, usual, predicted = request.layout, self._served.steps, self._served.chunk_steps
        if layout.rows and layout.rows > predicted:
            raise RequestError(
                f"The {layout.name} client demands {layout.rows} actions in a reply, and this bundle predicts "
                f"{predicted}. Train one with longer chunks, or send the bundle's own keys."
            )
        if (stated := self._options.steps if request.steps is None else request.steps) is not None:
            if not 1 <= stated <= predicted:
                raise RequestError(f"'steps' is {stated}. This bundle predicts {predicted}, so send 1 to {predicted}.")
            return stated
        if layout.steps and layout.takes_fewer:
            return min(layout.steps, usual)
        return layout.steps if layout.steps and layout.steps <= predicted else usual

    def _warn_of_short_replies(self, request: Request) -> None:
        layout, steps = request.layout, self._controller.steps
        if not (request.steps or self._options.steps or layout.takes_fewer) and (layout.steps or 0) > steps:
            log.warning(
                f"The stock {layout.name} client executes {layout.steps} actions for each request, and this bundle "
                f"predicts {self._served.chunk_steps}. Replies hold {steps}: set the client's horizon to {steps}."
            )


def goal_named(controller: Controller, prompt: str | None) -> str:
    if (name := goal_in(controller.goals, prompt)) is not None:
        return name
    if controller.default_goal is None:
        problem = f"The prompt {prompt!r} names no goal of this bundle" if prompt else "The request has no prompt"
        raise RequestError(f"{problem}. Send one of {list(controller.goals)} as 'prompt', or a 'goal'.")
    if prompt and len(controller.goals) > 1:
        log.warning(f"The prompt {prompt!r} is none of {list(controller.goals)}. Aiming at the default goal.")
    return controller.default_goal


def _same(one: dict[str, np.ndarray], other: dict[str, np.ndarray] | None) -> bool:
    return other is not None and one.keys() == other.keys() and all(np.array_equal(one[key], other[key]) for key in one)
