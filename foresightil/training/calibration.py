"""Find the gate's threshold for every planned fraction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Self

import numpy as np
import torch

from foresightil.bundle.parts import Curve
from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import ClosedLoop, Rollout, planned_fraction
from foresightil.evaluation.comparison import figure
from foresightil.evaluation.statistics import paired_difference
from foresightil.settings import GateSettings
from foresightil.training.imagining import imagine
from foresightil.training.loop import thinned
from foresightil.training.splits import Split
from foresightil.training.trajectories import Trajectories

FRACTIONS = np.linspace(0, 1, 101)
ROUNDS = 2
IMAGINED_DECISIONS, IMAGINED_STARTS, IMAGINED_ROUNDS = 4, 600, 3
THRESHOLDS = 300
NEARBY = 0.05
"""Runs whose planned fractions differ by less than this count about equally."""


@dataclass(frozen=True)
class Sample:
    """The signals of decisions that were made while a known share of them planned."""

    signals: np.ndarray
    filling: float
    """The share of decisions that had no signal yet. They plan whatever the threshold."""
    planned: float
    accumulate: bool = False

    @classmethod
    def of(cls, rollouts: Sequence[Rollout], accumulate: bool) -> Self:
        signals = [decision.signal for rollout in rollouts for decision in rollout.decisions]
        known = [signal for signal in signals if signal is not None]
        return cls(np.array(known or [1.0]), 1 - len(known) / len(signals), planned_fraction(rollouts), accumulate)

    def log_thresholds(self) -> np.ndarray:
        above = (FRACTIONS - self.filling) / max(1 - self.filling, 1e-9)
        if not self.accumulate:
            return np.log(np.quantile(self.signals, 1 - above.clip(0, 1)).clip(1e-30))
        # The signals are played back in their order, under all thresholds at once.
        thresholds = np.geomspace(len(FRACTIONS) * self.signals.mean(), max(self.signals.min(), 1e-30), THRESHOLDS)
        sums, plans = np.zeros((2, THRESHOLDS))
        for signal in self.signals:
            reached = sums + signal >= thresholds
            sums, plans = np.where(reached, 0, sums + signal), plans + reached
        return np.interp(above, np.maximum.accumulate(plans) / len(self.signals), np.log(thresholds))


def fit_curve(samples: Sequence[Sample]) -> Curve:
    """Planning changes which states are visited, and so the scores.

    The threshold for p therefore comes from a line through the samples' thresholds against their planned fractions,
    weighted toward those that planned about p.
    """
    planned, sizes = np.array([(sample.planned, len(sample.signals)) for sample in samples]).T
    logs = []
    for fraction, column in zip(FRACTIONS, np.array([sample.log_thresholds() for sample in samples]).T, strict=True):
        weights = np.sqrt(sizes) / (NEARBY + abs(planned - fraction))
        degree = int(np.ptp(planned) > 2 * NEARBY)
        logs.append(np.polyfit(planned - fraction, column, degree, w=weights)[-1])
    return Curve(thresholds=np.exp(np.minimum.accumulate(logs)).tolist())


def calibrate_in_closed_loop(
    loop: ClosedLoop, decider: Decider, settings: GateSettings, seed: int
) -> tuple[Curve, dict[str, float]]:
    """The curve, and how the gated controller scored against the policy on the same starts."""
    starts = loop.starts("calibrate", seed, ROUNDS * settings.episodes, decider.tasks)
    alone = loop.run(replace(decider, mode="policy"), starts, "calibrating: policy alone")
    wide_open = replace(decider, mode="gated", threshold=0)  # plans every time, and still scores
    always = loop.run(wide_open, starts[: settings.episodes // 2], "calibrating: always plan")
    samples, gated = [Sample.of(each, decider.accumulate) for each in (alone, always)], []
    for number in range(ROUNDS):
        trial = replace(decider, mode="gated", threshold=fit_curve(samples).threshold(settings.fraction))
        own = starts[number * settings.episodes :][: settings.episodes]
        rollouts = loop.run(trial, own, f"calibrating: gated {number + 1} of {ROUNDS}")
        samples.append(Sample.of(rollouts, decider.accumulate))
        gated += rollouts
    gain = paired_difference(figure(gated, "score"), figure(alone, "score"))
    metrics = {f"gain_{name}": value for name, value in gain.items()}
    metrics["simulator_steps"] = sum(len(rollout.actions) for rollout in [*alone, *always, *gated])
    return fit_curve(samples), metrics | {"episodes": len(starts), "last_round_planned": samples[-1].planned}


def calibrate_on_held_out(
    data: Trajectories, judges: Sequence[tuple[Decider, Split]], fraction: float, goal_per_episode: bool
) -> tuple[Curve, dict[str, float]]:
    """Score the policy's proposals along demonstrations that the world model never saw.

    From each frame the policy also goes on in imagination, since a controller visits its own states, and lingers near
    the goal longer than a demonstrator does. Where plans are followed, a score depends on when the last was made. Then
    the gated controller itself is imagined, in rounds as in a simulator.
    """
    layout, experts, follows = data.layout, set(data.experts()), judges[0][0].planner.follow
    unseen = [(decider, data.frames(ids)) for decider, split in judges if (ids := experts & set(split.unseen))]
    frames = torch.cat([own for _, own in unseen])
    episodes, decisions = (
        int(each.sum()) for each in (frames == data.first[frames], (frames - data.first[frames]) % layout.execute == 0)
    )
    filling = min(1, episodes * (layout.context - 1) * (layout.stride // layout.execute) / decisions)

    def sample(settling: int, **changes: Any) -> Sample:
        choices = []
        for decider, own in unseen:
            starts = thinned(data.with_latents(own), IMAGINED_STARTS // len(unseen))
            imagined = imagine(
                replace(decider, **changes), data, starts, goal_per_episode, IMAGINED_DECISIONS, settling
            )
            choices += [(choice.signals, len(choice.ranks)) for choice in imagined]
        runs = batched((own for own, _ in choices), IMAGINED_DECISIONS, strict=True)
        signals = np.concatenate([np.array(each).T.ravel() for each in runs])
        planned = sum(count for _, count in choices) / len(signals)
        return Sample(signals, filling, planned, judges[0][0].accumulate)

    samples = [sample(0, mode="policy")]
    for _ in range(IMAGINED_ROUNDS * follows):
        samples.append(sample(IMAGINED_DECISIONS, mode="gated", threshold=fit_curve(samples).threshold(fraction)))
    return fit_curve(samples), {"episodes": episodes}
