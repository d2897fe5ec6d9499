"""Find the gate's threshold for every planned fraction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from foresightil.bundle.parts import Curve, Lookahead
from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import ClosedLoop, Rollout, planned_fraction
from foresightil.evaluation.comparison import figure
from foresightil.evaluation.statistics import paired_difference
from foresightil.models.fusion import Fusion, proposals
from foresightil.models.layers import advanced
from foresightil.models.policy import Policy
from foresightil.settings import GateSettings
from foresightil.training.splits import Split
from foresightil.training.trajectories import Trajectories

FRACTIONS = np.linspace(0, 1, 101)
ROUNDS = 2
IMAGINED_DECISIONS = 4
NEARBY = 0.05
"""Runs whose planned fractions differ by less than this count about equally."""


@dataclass(frozen=True)
class Sample:
    """The scores of decisions that were made while a known share of them planned."""

    scores: np.ndarray
    filling: float
    """The share of decisions that had no score yet. They plan whatever the threshold."""
    planned: float

    @classmethod
    def of(cls, rollouts: Sequence[Rollout]) -> Self:
        scores = [decision.score for rollout in rollouts for decision in rollout.decisions]
        known = [score for score in scores if score is not None]
        return cls(np.array(known or [1.0]), 1 - len(known) / len(scores), planned_fraction(rollouts))

    def log_thresholds(self) -> np.ndarray:
        above = (FRACTIONS - self.filling) / max(1 - self.filling, 1e-9)
        return np.log(np.quantile(self.scores, 1 - above.clip(0, 1)).clip(1e-30))


def fit_curve(samples: Sequence[Sample]) -> Curve:
    """Planning changes which states are visited, and so the scores.

    The threshold for p therefore comes from a line through the samples' thresholds against their planned fractions,
    weighted toward those that planned about p.
    """
    planned, sizes = np.array([(sample.planned, len(sample.scores)) for sample in samples]).T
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
    samples, gated = [Sample.of(alone), Sample.of(always)], []
    for number in range(ROUNDS):
        trial = replace(decider, mode="gated", threshold=fit_curve(samples).threshold(settings.fraction))
        own = starts[number * settings.episodes :][: settings.episodes]
        rollouts = loop.run(trial, own, f"calibrating: gated {number + 1} of {ROUNDS}")
        samples.append(Sample.of(rollouts))
        gated += rollouts
    gain = paired_difference(figure(gated, "score"), figure(alone, "score"))
    metrics = {f"gain_{name}": value for name, value in gain.items()}
    return fit_curve(samples), metrics | {"episodes": len(starts), "last_round_planned": samples[-1].planned}


def calibrate_on_held_out(
    data: Trajectories, policy: Policy | Fusion, judges: Sequence[tuple[Lookahead, Split]]
) -> tuple[Curve, dict[str, float]]:
    """Score the policy's proposals along demonstrations that the world model never saw.

    From each frame the policy also goes on in imagination, since a controller visits its own states, and lingers near
    the goal longer than a demonstrator does.
    """
    layout, scores, episodes, decisions = data.layout, [], 0, 0
    for lookahead, split in judges:
        ids = [episode.id for episode in data.episodes if episode.role == "expert" and episode.id in split.unseen]
        if not ids:
            continue
        frames = data.frames(ids)
        episodes += len(ids)
        decisions += int(((frames - data.first[frames]) % layout.execute == 0).sum())
        for at in data.parts(data.thinned(data.with_latents(frames))):
            context, goals = data.context(at), data.latent(data.last[at])
            tasks = data.task[at].tolist()
            for _ in range(IMAGINED_DECISIONS):
                noise = torch.randn(len(at), policy.noise_size, device=data.device)
                chunk = proposals(policy, tasks, context, goals, policy.config.temperature * noise)
                prediction = lookahead.world_model(context, chunk)
                scores.append(lookahead.uncertainty(context, chunk, prediction))
                context = advanced(context, prediction.latent)
    filling = min(1, episodes * (layout.context - 1) * (layout.stride // layout.execute) / decisions)
    return fit_curve([Sample(torch.cat(scores).cpu().numpy(), filling, 0)]), {"episodes": episodes}
