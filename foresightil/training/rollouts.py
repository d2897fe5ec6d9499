"""A controller's own episodes in the simulator, kept as play data with their outcomes."""

import numpy as np

from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import ClosedLoop, Rollout, task_of
from foresightil.settings import RolloutSettings
from foresightil.store.catalog import EpisodeUse
from foresightil.store.latents import ROLLOUT_PREFIX, LatentEpisode, interpolate, observed_frames

HELD_OUT_EVERY = 8


def roll_out(
    loop: ClosedLoop, decider: Decider, purpose: str, settings: RolloutSettings, seed: int
) -> list[LatentEpisode]:
    starts = loop.starts(purpose, seed, settings.episodes, decider.tasks)
    rollouts, tasks = loop.run(decider, starts, purpose, settings.noise, True), len({each.task for each in starts})
    # Without one success, the simulator may simply not report any.
    judged = any(each.figures["success"] for each in rollouts)
    return [
        _as_episode(f"{ROLLOUT_PREFIX}{purpose}-{number}", rollout, decider, held_out(number, tasks), judged)
        for number, rollout in enumerate(rollouts)
    ]


def held_out(number: int, tasks: int) -> bool:
    """The tasks take turns, and each has its share whatever their number."""
    return (sum(divmod(number, tasks)) + 1) % HELD_OUT_EVERY == 0


def _as_episode(name: str, rollout: Rollout, decider: Decider, is_held_out: bool, judged: bool) -> LatentEpisode:
    seen_at = np.append(np.arange(len(rollout.decisions)) * decider.executed, len(rollout.actions))
    latents, observed = np.stack(rollout.latents)[:, None], observed_frames(seen_at)
    latents = latents.astype(np.float16) if decider.encoder.layout.has_patches else interpolate(seen_at, latents)
    use = EpisodeUse(
        id=name,
        role="play",
        task=task_of(rollout.start, decider),
        split="held_out" if is_held_out else "train",
        frames=len(observed),
        succeeded=bool(rollout.figures["success"]) if judged else None,
    )
    return LatentEpisode(use, latents, np.stack([*rollout.actions, rollout.actions[-1]]), observed, rollout.goal)
