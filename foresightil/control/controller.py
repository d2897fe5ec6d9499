"""The controller that a robot's own code calls."""

import copy
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from foresightil.bundle.finding import find_bundle
from foresightil.bundle.parts import Bundle
from foresightil.control.checkup import Checkup, check, continuous_state, far_state, unreachable_start
from foresightil.control.cuda_graph import CudaGraph
from foresightil.control.decider import Decider, Decision, Seen, Session
from foresightil.control.graphs import Graphs, Record
from foresightil.control.holding import HeldFraction
from foresightil.control.recorder import Recorder
from foresightil.control.resized import as_in_training
from foresightil.errors import ObservationError, SettingsError
from foresightil.models.device import on_threads, pick_device
from foresightil.models.fusion import members
from foresightil.settings import ControlOptions, PlannerSettings, validate
from foresightil.spec import MODES, STATE, Mode, Observation, RobotSpec

CLIENT_SIDE = 224
"""What openpi's clients resize their frames to."""


class Controller:
    decision: Decision | None
    _session: Session | None
    _recorder: Recorder | None
    _pending: deque[np.ndarray]
    _about: dict[str, Any]

    def __init__(
        self,
        bundle: Bundle,
        mode: Mode | None = None,
        *,
        candidates: int | None = None,
        horizon: int | None = None,
        fraction: float | None = None,
        hold_fraction: bool = False,
        deadline: float | None = None,
        steps: int | None = None,
        any_size: bool = False,
        check_wiring: bool = True,
        record: str | Path | None = None,
        threads: int = 1,
        cuda_graphs: bool = True,
        onnx: bool = False,
    ) -> None:
        calibration = bundle.calibration
        planner = calibration.planner.model_dump() | _given(candidates=candidates, horizon=horizon)
        options = {"fraction": calibration.fraction} | _given(fraction=fraction, deadline=deadline, threads=threads)
        self.bundle, self.fraction = bundle, validate(ControlOptions, options, "these options").fraction
        on_cuda = bundle.policy.goals.is_cuda
        self.decider = Decider(
            bundle.encoder,
            bundle.policy,
            bundle.lookahead,
            planner=validate(PlannerSettings, planner, "these options"),
            threshold=calibration.threshold(self.fraction),
            signal=calibration.signal,
            accumulate=calibration.accumulate,
            deadline=deadline,
            named_goals=bundle.goals,
            graphs=Graphs(_onnx(bundle, threads) if onnx else CudaGraph if cuda_graphs and on_cuda else None),
        )
        self.mode = calibration.default_mode if mode is None else mode
        self._held = HeldFraction(self.fraction, calibration) if hold_fraction else None
        self._any_size, self._check_wiring = any_size, check_wiring
        self.record = None if record is None else Path(record).expanduser().absolute()
        # One by default: between a robot's decisions the others fall asleep, and waking them costs more than they save.
        self._threads = partial(on_threads, threads)
        self._begin_life(steps)
        if self.record:
            Recorder.prepare(self.record)
        if onnx:
            self.warm_up()  # an export takes seconds, which no decision has

    @classmethod
    def from_pretrained(
        cls,
        path: str | Path,
        mode: Mode | None = None,
        *,
        revision: str | None = None,
        device: str | torch.device | None = None,
        **options: Any,
    ) -> Self:
        """Load a bundle's folder, or a Hub id at `revision`, which is by default its newest version.

        Without `mode`, it runs in the mode that its own evidence supports. `options` are the constructor's.
        """
        return cls(Bundle.load(find_bundle(path, revision), pick_device(device)), mode, **options)

    @property
    def spec(self) -> RobotSpec:
        return self.bundle.encoder.config.spec

    @property
    def mode(self) -> Mode:
        return self.decider.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode not in MODES:
            raise SettingsError(f"mode is {mode!r}. Choose {', '.join(MODES)}.")
        self.decider = replace(self.decider, mode=mode)

    @property
    def hold_fraction(self) -> bool:
        return self._held is not None

    @property
    def steps(self) -> int:
        """The actions that are executed for each decision."""
        return self.decider.executed

    @property
    def chunk_steps(self) -> int:
        return self.bundle.encoder.layout.chunk

    @property
    def goals(self) -> tuple[str, ...]:
        """The names that `reset(task=...)` takes."""
        return self.decider.goals

    @property
    def default_goal(self) -> str | None:
        return self.decider.default_goal

    def fork(self, steps: int | None = None) -> Self:
        """Another controller on the same models and options, with an episode of its own."""
        other = copy.copy(self)
        other._begin_life(self.steps if steps is None else steps)
        return other

    def warm_up(self) -> None:
        """Take every path once, so that the robot's first decision is as quick as the rest."""
        sizes = dict.fromkeys(self.spec.cameras, (CLIENT_SIDE, CLIENT_SIDE)) if self._any_size else self.spec.cameras
        blank = {key: np.zeros((*size, 3), np.uint8) for key, size in sizes.items()}
        decider = replace(self.decider, mode="gated", threshold=0, deadline=None)
        with self._threads():
            check(self.bundle.encoder, seen := self._seen(blank | {STATE: np.zeros(self.spec.state_size)}))
            session = decider.start(0, goal=seen)
            for session.task in [0, *range(len(members(decider.policy)))]:
                decider.decide([seen], [session])

    def check(self, observation: Observation) -> Checkup:
        """Compare an observation with training. Nothing is decided or remembered."""
        return check(self.bundle.encoder, self._seen(observation))

    def was_moved(self, state: np.ndarray) -> bool:
        """Whether the robot is far from where it was and from where it was sent, as after being taken home."""
        if not self._session or self._session.path is None or np.shape(state) != (self.spec.state_size,):
            return False
        return self.bundle.encoder.limits.is_off(self._session.path, continuous_state(self.bundle.encoder, state)[0])

    def reset(self, seed: int | None = None, *, goal: Observation | None = None, task: str | None = None) -> None:
        """Start an episode, aiming at a goal observation, a named goal, or by default the bundle's only task."""
        with self._threads():
            session = self.decider.start(seed, task, None if goal is None else self._seen_goal(goal))
        self.finish()
        task = self.default_goal if task is None and goal is None else task
        self._session, self._about = session, {"task": task, "seed": None if seed is None else int(seed)}

    def finish(self, success: bool | None = None) -> Path | None:
        """End the episode. Returns the folder of its recording, if it has one."""
        recorder, self._recorder, self._session, self.decision = self._recorder, None, None, None
        self._pending.clear()
        return recorder.close(success) if recorder else None

    def decide(self, observation: Observation) -> Decision:
        """Decide now. The caller executes all of `actions` before deciding again."""
        with self._threads():
            began, seen = time.perf_counter(), self._safe(observation)
            if self._pending and self._session and self._session.path is not None:
                self._session.path = self._session.path[: -len(self._pending)]  # those were never handed out
                self._pending.clear()
            decision = self._decide(seen, began)
        self._keep(seen, decision.actions, decision)
        return decision

    def select_action(self, observation: Observation) -> np.ndarray:
        """The action for this control step. It decides when the last decision's actions have run out."""
        began, decision = time.perf_counter(), None
        with self._threads():
            seen = self._safe(observation)
            if not self._pending:
                decision = self._decide(seen, began)
                self._pending.extend(decision.actions.copy())
        self._keep(seen, self._pending[0][None], decision)
        return self._pending.popleft()

    def _begin_life(self, steps: int | None) -> None:
        if steps is not None and not (isinstance(steps, int | np.integer) and 1 <= steps <= self.chunk_steps):
            raise SettingsError(f"steps is {steps!r}. This bundle predicts {self.chunk_steps}, so give 1 to that.")
        self.decider = replace(self.decider, steps=steps)
        self.decision = self._session = self._recorder = None
        self._pending, self._about = deque(), {}

    def _seen(self, observation: Observation) -> Seen:
        arrays = self.spec.check(observation, self._any_size)
        return arrays | {key: as_in_training(key, arrays[key], size) for key, size in self.spec.cameras.items()}

    def _seen_goal(self, goal: Observation) -> Seen:
        if not (self.spec.cameras and isinstance(goal, Mapping)) or STATE in goal:
            return self._safe(goal)
        seen = self._seen({**goal, STATE: np.zeros(self.spec.state_size)})
        return {key: seen[key] for key in self.spec.cameras}

    def _safe(self, observation: Observation) -> Seen:
        seen = self._seen(observation)
        if fault := far_state(self.bundle.encoder, seen[STATE]):
            raise ObservationError(fault)
        return seen

    def _decide(self, seen: Seen, began: float) -> Decision:
        if self.decision is None:
            self._require_sound_start(seen)
        if self._session is None:
            self.reset()
        assert self._session
        held = self._held if self.mode == "gated" else None
        decider = replace(self.decider, threshold=held.threshold) if held else self.decider
        self.decision = decider.decide([seen], [self._session], began)[0]
        if held:
            held.count(self.decision.score, self.decision.planned)
        return self.decision

    def _require_sound_start(self, seen: Seen) -> None:
        if fault := unreachable_start(self.bundle.encoder, seen[STATE]):
            raise ObservationError(fault)
        if self._check_wiring and (faults := check(self.bundle.encoder, seen).faults):
            remedy = "If that is as it should be, give check_wiring=False, or to a server --skip-wiring-check."
            raise ObservationError(" ".join([*faults, remedy]))

    def _keep(self, seen: Seen, actions: np.ndarray, decision: Decision | None) -> None:
        if self.record and not self._recorder:
            about = {"bundle": self.bundle.id, "mode": self.mode, **self._about}
            self._recorder = Recorder(self.record, self.spec, about)
        if self._recorder:
            self._recorder.add(seen, actions, decision)


def _onnx(bundle: Bundle, threads: int) -> Record:
    if not bundle.policy.goals.is_cpu:
        raise SettingsError("ONNX Runtime is used only on the CPU. Choose that as the device, or leave onnx off.")
    try:
        from foresightil.control.onnx_graph import OnnxGraph
    except ModuleNotFoundError as error:
        raise SettingsError(f"onnx needs {error.name}. Install it with `uv pip install '.[onnx]'`.") from None
    return partial(OnnxGraph, threads=threads)


def _given(**options: float | None) -> dict[str, float]:
    return {key: np.asarray(value).tolist() for key, value in options.items() if value is not None}
