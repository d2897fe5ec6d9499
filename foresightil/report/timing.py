"""How long a decision takes on this machine."""

import time
from dataclasses import dataclass, replace
from statistics import median

from foresightil.control.decider import Decider
from foresightil.evaluation.runs import Run
from foresightil.models.device import on_threads
from foresightil.report.subject import Subject
from foresightil.spec import STATE

REPEATS, PATIENCE_SECONDS = 15, 1.0


@dataclass(frozen=True)
class Timing:
    """In seconds, from the observation to the actions."""

    unplanned: float
    planned: float
    """Of a gated decision, which scores the policy's proposal first."""
    always: float
    available: float
    """How long one decision's actions last."""
    device: str

    def mean(self, run: Run) -> float:
        assert run.planned is not None
        return self.always if run.mode == "plan" else self.unplanned + run.planned * (self.planned - self.unplanned)


def time_decisions(subject: Subject) -> Timing:
    """On one thread, as a controller runs by default."""
    episode, controller = subject.examples[0], subject.controller
    store = subject.store([episode.row])
    seen = next(store.views(episode.row, [0])) | {STATE: store.steps(episode.row)[0][0]}

    def seconds(decider: Decider) -> float:
        session, taken, until = subject.session(episode), list[float](), time.perf_counter() + PATIENCE_SECONDS
        while len(taken) < 2 or (len(taken) < REPEATS and time.perf_counter() < until):
            taken.append(decider.decide([seen], [session])[0].seconds)
        return median(taken[1:])  # the first warms up

    with on_threads(1):
        unplanned, planned, always = (
            seconds(replace(controller.decider, mode=mode, threshold=0)) for mode in ("policy", "gated", "plan")
        )
    device, available = subject.bundle.encoder.device.type, controller.steps / controller.spec.fps
    return Timing(unplanned, planned, always, available, "one CPU thread" if device == "cpu" else device)
