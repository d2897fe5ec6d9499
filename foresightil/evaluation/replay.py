"""Show a controller a recorded demonstration, and measure how far its actions are from the demonstrated ones."""

import numpy as np
import torch

from foresightil.control.decider import Decider
from foresightil.seeds import derive_seed
from foresightil.spec import STATE
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore

DRAWS = 4
"""Seeds for each episode. They follow from its id, so every bundle gets the same."""


def scored_frames(episode: EpisodeUse) -> np.ndarray:
    """For each frame, whether a policy is meant to imitate it."""
    start, stop = episode.moving or (0, episode.frames)
    frames = np.arange(episode.frames)
    return episode.by_expert() & (frames >= start) & (frames < stop)


def replayed_actions(decider: Decider, store: EpisodeStore, episode: EpisodeUse, own_goal: bool = False) -> np.ndarray:
    """(draws, frames, action): what it would have sent at each step, had the robot moved as in the demonstration.

    It aims at the episode's task or, with `own_goal`, at its last frame.
    """
    states, demonstrated = store.steps(episode)
    sent = decider.encoder.actions.rotations.continuous(torch.from_numpy(demonstrated).to(decider.encoder.device))
    task, goal = None if own_goal else episode.task, None
    if own_goal:
        goal = next(store.views(episode, range(episode.frames)[-1:])) | {STATE: states[-1]}
    sessions = [decider.start(derive_seed("replay", episode.id, draw), task, goal) for draw in range(DRAWS)]
    frames, chunks = range(0, episode.frames, decider.executed), []
    for frame, pictures in zip(frames, store.views(episode, frames), strict=True):
        for session in sessions if frame else ():
            session.path = sent[frame - 1 : frame]  # the limits go on from the last action, which was not its own
        decisions = decider.decide([pictures | {STATE: states[frame]}] * DRAWS, sessions)
        chunks.append([decision.actions for decision in decisions])
    return np.concatenate(chunks, axis=1)[:, : episode.frames]
