"""Imagine where each candidate leads, and rank the candidates."""

import math
import time
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from foresightil.bundle.parts import Lookahead
from foresightil.control.lingering import Past, lingering
from foresightil.models.base import Chunk, Context, Latent, Scores
from foresightil.models.fusion import Fusion
from foresightil.models.layers import advanced, in_parts
from foresightil.models.policy import Policy
from foresightil.models.value import Embedding, distance
from foresightil.models.world_model import Prediction
from foresightil.settings import PlannerSettings

type Ranks = Float[Tensor, "batch candidates"]
type Noise = Float[Tensor, "batch candidates horizon components"]


class Search(NamedTuple):
    """What was imagined. Each list has an entry for each chunk of the horizon, with a row for each candidate."""

    chunks: list[Chunk]
    predictions: list[Prediction]
    values: Ranks
    doubts: Ranks
    ranks: Ranks


def plan(
    policy: Policy | Fusion,
    lookahead: Lookahead,
    settings: PlannerSettings,
    context: Context,
    goal: Latent,
    goal_embedding: Embedding,
    past: Past,
    noise: Noise,
    until: float = math.inf,
) -> tuple[Chunk, Ranks] | None:
    """The best candidate's first chunk, and every candidate's rank."""
    if not (found := search(policy, lookahead, settings, context, goal, goal_embedding, past, noise, until)):
        return None
    first_chunks, ranks = found.chunks[0].unflatten(0, noise.shape[:2]), found.ranks
    return first_chunks[torch.arange(len(ranks), device=ranks.device), ranks.argmax(1)], ranks


def search(
    policy: Policy | Fusion,
    lookahead: Lookahead,
    settings: PlannerSettings,
    context: Context,
    goal: Latent,
    goal_embedding: Embedding,
    past: Past,
    noise: Noise,
    until: float = math.inf,
) -> Search | None:
    """All candidates run in one batch.

    None, as soon as it is clear that the search would go on past `until`, a time of `perf_counter`.
    """
    (batch, candidates, horizon), world_model = noise.shape[:3], lookahead.world_model
    context, goal, goal_embedding = (
        each.repeat_interleave(candidates, dim=0) for each in (context, goal, goal_embedding)
    )
    chunks: list[Chunk] = []
    predictions: list[Prediction] = []
    began = time.perf_counter()
    for done, step_noise in enumerate(noise.flatten(0, 1).unbind(1)):
        now = time.perf_counter()
        if now + (now - began) / max(done, 1) * (horizon - done) >= until:
            return None
        if predictions:
            context = advanced(context, predictions[-1].latent)
        # One of the first chunks is executed, and must not depend on what other episodes share the batch.
        inputs = context, goal, step_noise
        chunks.append(policy(*inputs) if done else in_parts(policy, candidates, *inputs))
        predictions.append(world_model(context, chunks[-1]))

    imagined = Prediction(*map(torch.cat, zip(*predictions, strict=True)))
    valued = horizon if settings.rank_by == "sum" else 1
    values = worth(policy, lookahead, settings, imagined.latent[-valued * len(goal) :], goal, goal_embedding)
    values = values.view(valued, -1).mean(0).view(batch, candidates)
    doubts = world_model.doubt(imagined).view(horizon, -1).mean(0).view(batch, candidates)
    ranks = values - settings.pessimism * doubts
    if settings.impatience:
        places = imagined.latent.unflatten(0, (horizon, batch, candidates)).transpose(0, 1).flatten(1, 2)
        # At the goal it should stay.
        unfinished = (-lookahead.value(past[:, -1], goal_embedding[::candidates])).clamp(0, 1)
        stays = lingering(places, past).view(batch, horizon, candidates).mean(1)
        ranks = ranks - settings.impatience * unfinished[:, None] * stays
    if isinstance(policy, Fusion):
        gaps = distance(lookahead.value.goals, goal_embedding[::candidates, None])
        ranks = _across_specialists(ranks, values, gaps)
    return Search(chunks, predictions, values, doubts, ranks)


def worth(
    policy: Policy | Fusion,
    lookahead: Lookahead,
    settings: PlannerSettings,
    latents: Latent,
    goal: Latent,
    goal_embedding: Embedding,
) -> Scores:
    """The value, with arrival and with what outcomes taught. `latents` are one or more batches, end to end."""
    times = len(latents) // len(goal)
    total = lookahead.value(latents, goal_embedding.repeat(times, 1))
    if policy.aim:
        total = total + settings.arrival * policy.aim.arrival(latents, goal.repeat(times, 1, 1))
    if lookahead.outcome:
        total = total + settings.success * lookahead.outcome(latents, goal.repeat(times, 1, 1))
    return total


def _across_specialists(ranks: Ranks, values: Ranks, gaps: Float[Tensor, "batch specialists"]) -> Ranks:
    """To displace the specialist whose goal is nearest, another must lead it both in value and in rank.

    By rank alone, the task that is easiest to predict would win whatever the goal. By value alone, a specialist that is
    far from its demonstrations would win on the world model's mistakes.
    """
    ranks, values = (each.unflatten(1, (-1, gaps.shape[1])) for each in (ranks, values))
    best, at = ranks.max(1, keepdim=True)
    worth, own = values.gather(1, at), gaps.argmin(1)[:, None, None]
    lead = torch.minimum(best - best.gather(2, own), worth - worth.gather(2, own))
    return (ranks - best + best.gather(2, own) + lead).flatten(1)
