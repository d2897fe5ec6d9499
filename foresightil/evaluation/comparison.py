"""The three modes on the same starts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import ClosedLoop, Rollout, planned_fraction, starts
from foresightil.evaluation.statistics import paired_difference
from foresightil.settings import EvaluationSettings
from foresightil.spec import MODE_TITLES, MODES, Mode


def run_modes(loop: ClosedLoop, decider: Decider, settings: EvaluationSettings) -> dict[Mode, list[Rollout]]:
    seeds = starts("evaluate", settings.seed, settings.episodes)
    return {mode: loop.run(replace(decider, mode=mode), seeds, MODE_TITLES[mode]) for mode in MODES}


def figure(rollouts: Sequence[Rollout], name: str) -> np.ndarray:
    return np.array([rollout.figures[name] for rollout in rollouts])


def summarise(runs: Mapping[Mode, Sequence[Rollout]]) -> dict[str, Any]:
    """For each mode its mean figures and planned fraction, and each figure's paired difference from the policy."""
    names = runs["policy"][0].figures
    summary: dict[str, Any] = {}
    for mode, rollouts in runs.items():
        summary[mode] = {name: float(figure(rollouts, name).mean()) for name in names}
        summary[mode]["planned"] = planned_fraction(rollouts)
        if mode != "policy":
            summary[mode]["difference"] = {
                name: paired_difference(figure(rollouts, name), figure(runs["policy"], name)) for name in names
            }
    return summary
