"""Hold episodes and sources to the ranges of the others, so that two units never meet in one dataset."""

from collections.abc import Mapping, Sequence

import numpy as np

from foresightil.errors import SourceError
from foresightil.sources.fit import OTHER_UNIT, apart, rescaled, value_names
from foresightil.sources.listed import ListedEpisode
from foresightil.spec import RobotSpec

VALUES_SHOWN = 6


def in_other_units(episodes: Sequence[ListedEpisode], spec: RobotSpec) -> set[str]:
    """Episodes whose state is mostly on another scale than is usual in their source, as after a recorder's upgrade."""
    moving = _comparable(episodes, spec)
    if len(moving) < 3 or not spec.state_size:
        return set()
    sizes = abs(np.array([episode.ranges for episode in moving])).max(1)[:, : spec.state_size]
    usual = np.sort(sizes, axis=0)[(len(sizes) - 1) // 2]
    off = [(larger > OTHER_UNIT * smaller).mean(1) > 2 / 3 for larger, smaller in ((sizes, usual), (usual, sizes))]
    # With a value or two, an episode that stays near zero would look the same.
    odd = (off[0] | off[1]) & (spec.state_size > 3)
    return {episode.id for episode, is_odd in zip(moving, odd, strict=True) if is_odd}


def require_same_ranges(
    name: str,
    episodes: Sequence[ListedEpisode],
    others: Mapping[str, Sequence[ListedEpisode]],
    spec: RobotSpec,
    units_only: bool = False,
) -> None:
    everyone = [episode for listing in others.values() for episode in listing]
    ours, theirs = _ranges(episodes, spec), _ranges(everyone, spec)
    if ours is None or theirs is None:
        return
    if not len(columns := np.flatnonzero(rescaled(ours, theirs) | (apart(ours, theirs) & (not units_only)))):
        return
    names, shown = value_names(spec), "{:g} to {:g}".format
    lines = [f"\n  {names[at]}: {shown(*ours[:, at])} in {name}, {shown(*theirs[:, at])} here" for at in columns]
    raise SourceError(
        f"{name} does not fit this workspace ({', '.join(others)}): its ranges suggest other units or another "
        f"order of joints.{''.join(lines[:VALUES_SHOWN])}\n"
        "If it is the same robot in the same units, add it with --same-robot."
    )


def _comparable(episodes: Sequence[ListedEpisode], spec: RobotSpec) -> list[ListedEpisode]:
    return [each for each in episodes if each.moving and len(each.ranges[0]) == spec.state_size + spec.action_size]


def _ranges(episodes: Sequence[ListedEpisode], spec: RobotSpec) -> np.ndarray | None:
    odd = in_other_units(episodes, spec)
    ranges = np.array([episode.ranges for episode in _comparable(episodes, spec) if episode.id not in odd])
    return np.stack([ranges[:, 0].min(0), ranges[:, 1].max(0)]) if len(ranges) else None
