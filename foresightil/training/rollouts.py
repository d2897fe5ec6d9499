"""The policy's own episodes in the simulator, kept as play data."""

from collections.abc import Iterable

import numpy as np

from foresightil.evaluation.closed_loop import Rollout
from foresightil.store.catalog import EpisodeUse
from foresightil.store.latents import LatentEpisode, interpolate

PREFIX = "rollout-"
HELD_OUT_EVERY = 8


def is_rollout(episode_id: str) -> bool:
    return episode_id.startswith(PREFIX)


def recorded(ids: Iterable[str]) -> list[str]:
    return [each for each in ids if not is_rollout(each)]


def as_episode(number: int, rollout: Rollout, task: str) -> LatentEpisode:
    """The rollout up to its last decision, after which nothing was observed."""
    decided_at = np.arange(len(rollout.latents)) * len(rollout.decisions[0].actions)
    latents, observed = interpolate(decided_at, np.stack(rollout.latents)[:, None])
    use = EpisodeUse(
        id=f"{PREFIX}{number}",
        role="play",
        task=task,
        split="train" if (number + 1) % HELD_OUT_EVERY else "held_out",
        frames=len(latents),
    )
    return LatentEpisode(use, latents, np.stack(rollout.actions[: len(latents)]), observed)
