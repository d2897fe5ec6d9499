"""A controller run inside its own world model, from recorded frames. It stands in for a simulator."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from foresightil.control.decider import Choice, Decider
from foresightil.training.trajectories import Trajectories

AT_ONCE = 2048
"""Candidates times tokens in one batch."""


def imagine(
    decider: Decider, data: Trajectories, frames: Tensor, goal_per_episode: bool, decisions: int, settling: int = 0
) -> Iterator[Choice]:
    """From each of `frames`: `settling` decisions that leave plans of every age, then those that are yielded."""
    assert decider.lookahead
    world_model, value = decider.lookahead.world_model, decider.lookahead.value
    goals = data.episode_goals(decider.policy.goals, goal_per_episode)[data.episode[frames]]
    decider = replace(decider, steps=data.layout.stride)
    at_random = replace(decider, mode="gated", signal="random", threshold=1 - 1 / max(1, settling))
    settler = decider if decider.accumulate else at_random
    size = max(1, AT_ONCE // (decider.planner.candidates * data.layout.tokens))
    for at, own_goals in zip(frames.split(size), goals.split(size), strict=True):
        contexts, seeds = data.context(at), torch.randint(1 << 31, at.shape).tolist()
        embeddings = value.embed(own_goals) if goal_per_episode else value.goals[data.task[at]]
        sessions = list(map(decider.session, seeds, data.task[at].tolist(), own_goals, embeddings, strict=True))
        for session, context in zip(sessions, contexts, strict=True):
            session.history.extend(context[:-1])
        latents = contexts[:, -1]
        for number in range(settling + decisions):
            choice = (settler if number < settling else decider).choose(latents, sessions)
            if number >= settling:
                yield choice
            # A plan that always came true would never need making again.
            prediction = world_model(choice.context, choice.chunks)
            latents = prediction.latent + prediction.deviation * torch.randn_like(latents)
