"""Episodes as the models train on them: a latent and an action for every frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foresightil.store.arrays import read_arrays, write_arrays
from foresightil.store.catalog import EpisodeUse

ROLLOUT_PREFIX = "rollout-"
"""Starts the id of an episode that the policy made in the simulator, as against a recorded one."""


@dataclass(frozen=True)
class LatentEpisode:
    use: EpisodeUse
    latents: np.ndarray
    """(frames, views, tokens, dim)"""
    actions: np.ndarray
    """(frames, action size), in the robot's units."""
    observed: np.ndarray
    """(frames,) False where the latent's visual part is interpolated."""


def is_rollout(episode_id: str) -> bool:
    return episode_id.startswith(ROLLOUT_PREFIX)


def recorded(ids: Iterable[str]) -> list[str]:
    return [each for each in ids if not is_rollout(each)]


def write_latents(path: Path, episodes: Sequence[LatentEpisode]) -> None:
    names = ("latents", "actions", "observed") if episodes else ()
    arrays = {name: np.concatenate([getattr(episode, name) for episode in episodes]) for name in names}
    write_arrays(path, arrays, {"episodes": [episode.use.model_dump() for episode in episodes]})


def read_latents(path: Path) -> list[LatentEpisode]:
    arrays, attributes = read_arrays(path)
    episodes, end = [], 0
    for use in map(EpisodeUse.model_validate, attributes["episodes"]):
        rows = slice(end, end := end + use.frames)
        episodes.append(LatentEpisode(use, **{name: values[rows] for name, values in arrays.items()}))
    return episodes


def interpolate(frames: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row for every frame up to the last of `frames`, and which rows were given."""
    every = np.arange(frames[-1] + 1)
    position = np.interp(every, frames, np.arange(len(frames)))
    before, share = position.astype(int), (position % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values[before] * (1 - share) + values[np.ceil(position).astype(int)] * share, np.isin(every, frames)
