"""Episodes as the models train on them: a latent and an action for every frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from foresightil.store.arrays import Arrays, write_arrays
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


def write_latents(path: Path, uses: Sequence[EpisodeUse], episodes: Iterable[LatentEpisode]) -> None:
    parts = ({name: getattr(episode, name) for name in ("latents", "actions", "observed")} for episode in episodes)
    write_arrays(path, parts, {"episodes": [use.model_dump() for use in uses]})


class LatentFile:
    """Iterating over it holds only a few episodes at a time."""

    def __init__(self, path: Path) -> None:
        self._arrays = Arrays(path)
        self.uses = [EpisodeUse.model_validate(use) for use in self._arrays.attributes["episodes"]]

    def frame(self, episode_id: str, frame: int) -> np.ndarray | None:
        """The unshifted view's latent, if there is such a frame."""
        for use, start in zip(self.uses, accumulate((use.frames for use in self.uses), initial=0), strict=False):
            if use.id == episode_id and frame < use.frames:
                return self._arrays.read(slice(start + frame, start + frame + 1))["latents"][0, 0]
        return None

    def __iter__(self) -> Iterator[LatentEpisode]:
        start = first = stop = 0
        for use in self.uses:
            if start + use.frames > stop:
                first, stop = start, start + max(use.frames, self._arrays.rows_per_read)
                held = self._arrays.read(slice(first, stop))
            rows = slice(start - first, (start := start + use.frames) - first)
            yield LatentEpisode(use, **{name: values[rows] for name, values in held.items()})


def interpolate(frames: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row for every frame up to the last of `frames`, and which rows were given."""
    every = np.arange(frames[-1] + 1)
    position = np.interp(every, frames, np.arange(len(frames)))
    before, share = position.astype(int), (position % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values[before] * (1 - share) + values[np.ceil(position).astype(int)] * share, np.isin(every, frames)
