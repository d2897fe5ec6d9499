"""Episodes as the models train on them: latents, and an action for every frame."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
    """(frames, views, tokens, dim). Patches cannot be interpolated, so theirs are of the observed frames alone."""
    actions: np.ndarray
    """(frames, action size), in the robot's units."""
    observed: np.ndarray
    """(frames,) True for the frames that were encoded."""
    goal: np.ndarray | None = None
    """(tokens, dim) for a rollout whose simulator gave it one of its own."""


def is_rollout(episode_id: str) -> bool:
    return episode_id.startswith(ROLLOUT_PREFIX)


def recorded(ids: Iterable[str]) -> list[str]:
    return [each for each in ids if not is_rollout(each)]


def write_latents(path: Path, uses: Sequence[EpisodeUse], episodes: Iterable[LatentEpisode]) -> None:
    """Either all of the episodes have a goal, or none has."""
    parts = (
        {name: getattr(episode, name) for name in ("latents", "actions", "observed")}
        | ({} if episode.goal is None else {"goals": episode.goal[None]})
        for episode in episodes
    )
    write_arrays(path, parts, {"episodes": [use.model_dump() for use in uses]})


class LatentFile:
    """Iterating over it holds only a few episodes at a time."""

    def __init__(self, path: Path) -> None:
        self._arrays = Arrays(path)
        self.uses = [EpisodeUse.model_validate(use) for use in self._arrays.attributes["episodes"]]
        self.rows = self._arrays.length("latents") if self.uses else 0

    def frame(self, episode_id: str, frame: int) -> np.ndarray | None:
        """The unshifted view's latent, if there is such a frame; or that of the last one before it that has any."""
        for use, frames, rows, observed in self._places():
            if use.id == episode_id and frame < use.frames:
                row = rows.start + (frame if rows == frames else int(observed[: frame + 1].sum()) - 1)
                return self._arrays.read("latents", slice(row, row + 1))[0, 0]
        return None

    def __iter__(self) -> Iterator[LatentEpisode]:
        return self.only({use.id for use in self.uses})

    def only(self, ids: Container[str]) -> Iterator[LatentEpisode]:
        """In the file's order, without reading what lies far from all of them."""
        latents, actions = self._reader("latents"), self._reader("actions")
        goals = self._arrays.read("goals") if "goals" in self._arrays else [None] * len(self.uses)
        for (use, frames, rows, observed), goal in zip(self._places(), goals, strict=True):
            if use.id in ids:
                yield LatentEpisode(use, latents(rows), actions(frames), observed, goal)

    def _reader(self, name: str) -> Callable[[slice], np.ndarray]:
        """For rows that are asked for in order."""
        first, held = 0, np.empty(0)

        def read(rows: slice) -> np.ndarray:
            nonlocal first, held
            if rows.stop > first + len(held):
                first, stop = rows.start, max(rows.stop, rows.start + self._arrays.rows_per_read(name))
                held = self._arrays.read(name, slice(first, stop))
            return held[rows.start - first : rows.stop - first]

        return read

    def _places(self) -> Iterator[tuple[EpisodeUse, slice, slice, np.ndarray]]:
        """Each episode's frames, its rows of latents, and which frames were observed."""
        observed = self._arrays.read("observed") if self.uses else np.empty(0)
        frames = rows = slice(0)
        for use in self.uses:
            frames = slice(frames.stop, frames.stop + use.frames)
            count = use.frames if self.rows == len(observed) else int(observed[frames].sum())
            yield use, frames, (rows := slice(rows.stop, rows.stop + count)), observed[frames]


def observed_frames(frames: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(frames[-1] + 1), frames)


def interpolate(frames: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A row for every frame up to the last of `frames`."""
    position = np.interp(np.arange(frames[-1] + 1), frames, np.arange(len(frames)))
    before, share = position.astype(int), (position % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values[before] * (1 - share) + values[np.ceil(position).astype(int)] * share
