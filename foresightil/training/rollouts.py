"""The policy's own episodes in the simulator, kept as play data."""

import numpy as np

from foresightil.evaluation.closed_loop import Rollout
from foresightil.store.catalog import EpisodeUse
from foresightil.store.latents import ROLLOUT_PREFIX, LatentEpisode, interpolate, observed_frames

HELD_OUT_EVERY = 8


def as_episode(number: int, rollout: Rollout, task: str, tasks: int, has_patches: bool) -> LatentEpisode:
    """The rollout up to its last decision, after which nothing was observed. `tasks` took turns."""
    decided_at = np.arange(len(rollout.latents)) * len(rollout.decisions[0].actions)
    latents, observed = np.stack(rollout.latents)[:, None], observed_frames(decided_at)
    latents = latents.astype(np.float16) if has_patches else interpolate(decided_at, latents)
    use = EpisodeUse(
        id=f"{ROLLOUT_PREFIX}{number}",
        role="play",
        task=task,
        split="train" if (sum(divmod(number, tasks)) + 1) % HELD_OUT_EVERY else "held_out",
        frames=len(observed),
    )
    return LatentEpisode(use, latents, np.stack(rollout.actions[: len(observed)]), observed)
