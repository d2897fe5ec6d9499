"""The three modes on the same starts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import EVALUATE, ClosedLoop, Rollout, planned_fraction
from foresightil.evaluation.statistics import paired_difference
from foresightil.settings import EvaluationSettings
from foresightil.spec import MODE_TITLES, MODES, Mode


def run_modes(loop: ClosedLoop, decider: Decider, settings: EvaluationSettings) -> dict[Mode, list[Rollout]]:
    starts = loop.starts(EVALUATE, settings.seed, settings.episodes, decider.tasks)
    return {mode: loop.evaluate(replace(decider, mode=mode), starts, MODE_TITLES[mode]) for mode in MODES}


def figure(rollouts: Sequence[Rollout], name: str) -> np.ndarray:
    return np.array([rollout.figures[name] for rollout in rollouts])


def summarise(runs: Mapping[Mode, Sequence[Rollout]]) -> dict[str, Any]:
    """For each mode its mean figures and planned fraction, and each figure's paired difference from the policy.

    With several tasks, also the mean figures of each.
    """
    names = runs["policy"][0].figures
    summary: dict[str, Any] = {}
    for mode, rollouts in runs.items():
        summary[mode] = _means(rollouts)
        if len(tasks := dict.fromkeys(rollout.start.task for rollout in rollouts)) > 1:
            by_task = {task: [each for each in rollouts if each.start.task == task] for task in tasks}
            summary[mode]["tasks"] = {task: _means(own) | {"episodes": len(own)} for task, own in by_task.items()}
        if mode != "policy":
            summary[mode]["difference"] = {
                name: paired_difference(figure(rollouts, name), figure(runs["policy"], name)) for name in names
            }
    return summary


def _means(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    means = {name: float(figure(rollouts, name).mean()) for name in rollouts[0].figures}
    return means | {"planned": planned_fraction(rollouts)}
