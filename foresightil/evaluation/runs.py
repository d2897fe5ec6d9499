"""What an evaluation keeps for the report: every start's result, and a few episodes to show."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict

from foresightil.bundle.records import Part, Record
from foresightil.control.controller import Controller
from foresightil.evaluation.closed_loop import ClosedLoop, Rollout, planned_fraction
from foresightil.evaluation.comparison import figure
from foresightil.settings import EvaluationSettings
from foresightil.sim.interface import Start
from foresightil.spec import Mode

RUNS = "runs.json"
FIGURES = ("score", "success")

Why = Literal["first", "best", "worst"]


class Moment(Part):
    """A decision, and the control step that it was made at."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    step: int
    planned: bool
    gate: float | None


class Played(Part):
    actions: list[list[float]]
    moments: list[Moment]
    figures: dict[str, float]

    @classmethod
    def of(cls, rollout: Rollout) -> Self:
        moments = [
            Moment(step=number * len(each.actions), planned=each.planned, gate=each.gate)
            for number, each in enumerate(rollout.decisions)
        ]
        return cls(actions=np.array(rollout.actions).tolist(), moments=moments, figures=rollout.figures)


class Example(Part):
    why: Why
    start: Start
    modes: dict[Mode, Played]


class Run(Part):
    """One controller over many episodes."""

    mode: Mode
    fraction: float
    """The share of decisions that was meant to plan."""
    planned: float | None
    """The share that did."""
    figures: dict[str, list[float]]
    """For each episode."""


class Runs(Record):
    runs: list[Run]
    examples: list[Example]

    @classmethod
    def keeping(
        cls, modes: Mapping[Mode, Sequence[Rollout]], fraction: float, others: Mapping[float, Sequence[Rollout]]
    ) -> Self:
        """`fraction` is the gated mode's, and `others` are gated too."""
        runs = [_run(mode, target_fraction(mode, fraction), rollouts) for mode, rollouts in modes.items()]
        runs += [_run("gated", *each) for each in others.items()]
        gains = figure(modes["gated"], "score") - figure(modes["policy"], "score")
        # The first is picked blindly, and the best never comes without the worst.
        chosen: dict[int, Why] = {0: "first"}
        if gains.max() > 0:
            chosen.setdefault(int(gains.argmax()), "best")
        if gains.min() < 0:
            chosen.setdefault(int(gains.argmin()), "worst")
        examples = [
            Example(why=why, start=modes["policy"][at].start, modes={m: Played.of(own[at]) for m, own in modes.items()})
            for at, why in chosen.items()
        ]
        return cls(runs=runs, examples=examples)


def target_fraction(mode: Mode, gated: float) -> float:
    return {"policy": 0.0, "plan": 1.0, "gated": gated}[mode]


def run_fractions(
    loop: ClosedLoop, controller: Controller, starts: Sequence[Start], settings: EvaluationSettings
) -> dict[float, list[Rollout]]:
    """The gated mode at each further p."""
    gated, threshold = replace(controller.decider, mode="gated"), controller.bundle.calibration.threshold
    return {
        fraction: loop.evaluate(replace(gated, threshold=threshold(fraction)), starts, f"gated at {fraction:g}")
        for fraction in sorted(set(settings.fractions) - {controller.fraction})
    }


def _run(mode: Mode, fraction: float, rollouts: Sequence[Rollout]) -> Run:
    figures = {name: figure(rollouts, name).tolist() for name in FIGURES}
    return Run(mode=mode, fraction=fraction, planned=planned_fraction(rollouts), figures=figures)
