"""Hold episodes and sources to the ranges of the others, so that two units never meet in one dataset."""

from collections.abc import Sequence

import numpy as np

from foresightil.errors import SourceError
from foresightil.sources.fit import MOST, OTHER_UNIT, apart, rescaled, value_names
from foresightil.sources.listed import ListedEpisode
from foresightil.spec import RobotSpec

VALUES_SHOWN = 6
MIN_EPISODES = 3
"""Fewer say too little of where a robot goes."""


def in_other_units(episodes: Sequence[ListedEpisode], spec: RobotSpec) -> set[str]:
    """Episodes whose state is mostly on another scale than is usual in their source, as after a recorder's upgrade."""
    moving = _comparable(episodes, spec)
    if len(moving) < MIN_EPISODES or not spec.state_size:
        return set()
    sizes = abs(np.array([episode.ranges for episode in moving])).max(1)[:, : spec.state_size]
    usual = np.sort(sizes, axis=0)[(len(sizes) - 1) // 2]
    off = [(larger > OTHER_UNIT * smaller).mean(1) > MOST for larger, smaller in ((sizes, usual), (usual, sizes))]
    # With a value or two, an episode that stays near zero would look the same.
    odd = (off[0] | off[1]) & (spec.state_size > 3)
    return {episode.id for episode, is_odd in zip(moving, odd, strict=True) if is_odd}


class Ranges:
    """The lowest and highest of each state and action value, over the sources taken so far."""

    def __init__(self, spec: RobotSpec) -> None:
        self.spec, self._episodes = spec, 0
        self._labels: list[str] = []
        self._edges: np.ndarray | None = None

    def take(self, label: str, episodes: Sequence[ListedEpisode]) -> None:
        if len(ranges := self._each(episodes)):
            self._edges = _outermost(ranges if self._edges is None else np.vstack([ranges, self._edges[None]]))
            self._labels.append(label)
            self._episodes += len(ranges)

    def require_fit(self, name: str, episodes: Sequence[ListedEpisode], units_only: bool = False) -> None:
        if (theirs := self._edges) is None or not len(ranges := self._each(episodes)):
            return
        ours, parts = _outermost(ranges), (slice(self.spec.state_size), slice(self.spec.state_size, None))
        misfit = np.concatenate([rescaled(ours[:, part], theirs[:, part]) for part in parts])
        if not units_only and min(len(ranges), self._episodes) >= MIN_EPISODES:
            misfit |= apart(ours, theirs)
        names, shown = value_names(self.spec), "{:g} to {:g}".format
        lines = [
            f"\n  {names[at]}: {shown(*ours[:, at])} in {name}, {shown(*theirs[:, at])} here"
            for at in np.flatnonzero(misfit)[:VALUES_SHOWN]
        ]
        if lines:
            raise SourceError(
                f"{name} does not fit this workspace ({', '.join(self._labels[:VALUES_SHOWN])}): its ranges suggest "
                f"other units or another order of joints.{''.join(lines)}\n"
                "If it is the same robot in the same units, add it with --same-robot."
            )

    def _each(self, episodes: Sequence[ListedEpisode]) -> np.ndarray:
        odd = in_other_units(episodes, self.spec)
        return np.array([episode.ranges for episode in _comparable(episodes, self.spec) if episode.id not in odd])


def _comparable(episodes: Sequence[ListedEpisode], spec: RobotSpec) -> list[ListedEpisode]:
    size = spec.state_size + spec.action_size
    return [each for each in episodes if each.moving and each.ranges and len(each.ranges[0]) == size]


def _outermost(ranges: np.ndarray) -> np.ndarray:
    return np.stack([ranges[:, 0].min(0), ranges[:, 1].max(0)])
