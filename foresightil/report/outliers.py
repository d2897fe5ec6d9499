"""The episodes that the models find least like the rest."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from foresightil.models.fusion import proposals
from foresightil.models.layers import root_mean_square
from foresightil.progress import track
from foresightil.report.subject import Episode, Subject
from foresightil.store.catalog import CatalogRow
from foresightil.training.loop import thinned
from foresightil.training.splits import MIN_HELD_OUT
from foresightil.training.world_model import error, predict

EXAMINED, FRAMES_EACH = 2000, 32
EXAMINED_PATCHES, FRAMES_EACH_PATCHES = 200, 8
SHOWN, PICTURES = 6, 5
MEASURES = (
    ("It looks unlike the rest", "its distance from the mean scene"),
    ("It moves unlike the rest", "the world model's error"),
    ("It acts unlike the rest", "the policy's distance from its actions"),
    ("It ends away from the goal", "its last frame's distance from the goal"),
)
SPREAD_PER_DEVIATION, LEAST_SPREAD = 1.48, 0.1
"""A normal distribution's spread for each unit of median deviation; and a floor, since near-copies have none."""


@dataclass(frozen=True)
class Outlier:
    row: CatalogRow
    how: str
    measure: str
    times: float
    """The median episode's."""
    pictures: list[Markup]


@dataclass(frozen=True)
class Outliers:
    examined: int
    shown: list[Outlier]


def find_outliers(subject: Subject) -> Outliers:
    """Each is held against its own kind: demonstrations, play, and those of each that the models never saw."""
    patches = subject.bundle.encoder.layout.has_patches
    most, frames = (EXAMINED_PATCHES, FRAMES_EACH_PATCHES) if patches else (EXAMINED, FRAMES_EACH)
    rows = subject.catalog.in_use[:most]  # in id order, which is as good as random
    episodes = track(subject.episodes(rows), "comparing episodes", len(rows))
    found = {episode.row.id: _measures(subject, episode, frames) for episode in episodes}
    logs = np.log(np.array([found[row.id] for row in rows]).clip(1e-6))
    excess, oddness = np.zeros_like(logs), np.zeros_like(logs)
    sizes = Counter((row.role, row.split) for row in rows)
    kinds = [(row.role, row.split if sizes[row.role, row.split] >= MIN_HELD_OUT else "train") for row in rows]
    for kind in set(kinds):
        for measure, column in enumerate(logs.T):
            if (own := np.isfinite(column) & [each == kind for each in kinds]).any():
                excess[own, measure] = over = column[own] - np.median(column[own])
                oddness[own, measure] = over / max(LEAST_SPREAD, SPREAD_PER_DEVIATION * np.median(abs(over)))

    def outlier(number: int) -> Outlier:
        row, measure = rows[number], oddness[number].argmax()
        pictures = subject.observed(row, np.linspace(0, row.frames - 1, PICTURES).astype(int).tolist())
        return Outlier(row, *MEASURES[measure], float(np.exp(excess[number, measure])), pictures)

    oddest = np.argsort(-oddness.max(1), kind="stable")[:SHOWN]
    return Outliers(len(rows), [outlier(number) for number in oddest if oddness[number].max() > 0])


def _measures(subject: Subject, episode: Episode, most: int) -> list[float]:
    """In the order of `MEASURES`, with NaN for one that does not apply."""
    data, row, policy = episode.data, episode.row, subject.bundle.policy
    scenes = data.latent(thinned(data.frames([row.id]), most))[..., data.layout.scene]
    looks, moves, acts, ends = float(root_mean_square(scenes).mean()), np.nan, np.nan, np.nan
    if len(at := thinned(episode.transitions, most)):
        moves = float(error(predict(subject.bundle.lookahead.world_model, data, at).latent, data, at).mean())
    if row.role == "expert" and row.task in policy.config.tasks:
        if len(at := thinned(data.imitated([row.id]), most)):
            context, goal = data.context(at), episode.goal.expand(len(at), -1, -1)
            usual = proposals(
                policy, [episode.task] * len(at), context, goal, goal.new_zeros(len(at), policy.noise_size)
            )
            acts = float(root_mean_square(usual - data.chunk(at, data.handover)).mean())
        if not subject.own_goals:
            ends = -float(subject.values(episode, data.latent(data.last[:1]))[0])
    return [looks, moves, acts, ends]
