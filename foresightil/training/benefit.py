"""Train the benefit head on what searches gained over the proposal, in imagination."""

import math
from collections.abc import Collection
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from foresightil.control.decider import Decider
from foresightil.control.gate import Proposal, benefit_clues
from foresightil.evaluation.statistics import rank_correlation
from foresightil.models.benefit import Benefit, BenefitConfig
from foresightil.settings import BenefitSettings
from foresightil.training.imagining import imagine
from foresightil.training.loop import Trainer, pick
from foresightil.training.splits import Split
from foresightil.training.trajectories import Trajectories

PLANNED = 0.3
"""At random, so that proposals follow plans of every age."""
FEWEST = 16
"""So that chance never leaves it without a search."""
CHECKED = 0.15
"""The searches made to check it, as a share of those that it learns from."""


def train_benefit(
    trainer: Trainer, data: Trajectories, decider: Decider, own_goals: bool, split: Split, settings: BenefitSettings
) -> tuple[Benefit, dict[str, float]]:
    *inputs, gains = _searches(data, decider, own_goals, split.train, settings.searches)
    model = Benefit(BenefitConfig(layout=data.layout, width=settings.width)).to(trainer.device)
    model.normalise.fit(inputs[-1])
    rows = torch.arange(len(gains), device=trainer.device)

    def loss() -> Tensor:
        part = pick(rows, settings.batch)
        return F.mse_loss(model(*(each[part] for each in inputs)), gains[part])

    trainer.fit("benefit head", model, loss, settings, len(rows))
    metrics: dict[str, float] = {"searches": len(rows)}
    if split.unseen:
        *inputs, gains = _searches(data, decider, own_goals, split.unseen, math.ceil(CHECKED * settings.searches))
        metrics["held_out_rank_correlation"] = rank_correlation(model(*inputs).cpu(), gains.cpu())
    return model, metrics


def _searches(data: Trajectories, decider: Decider, own_goals: bool, ids: Collection[str], count: int) -> list[Tensor]:
    """The head's inputs for about `count` searches, and the root of each one's gain, since a few are very large."""
    assert decider.lookahead
    planner, frames = decider.planner, data.with_latents(data.frames(ids))
    decisions, planned = (planner.horizon, PLANNED) if planner.follow else (2, 1)
    frames = pick(frames[data.seen[frames]], math.ceil(max(count, FEWEST) / decisions / planned))
    at_random, found = replace(decider, mode="gated", signal="random", threshold=1 - planned), []
    for choice in imagine(at_random, data, frames, own_goals, decisions):
        if rows := list(choice.ranks):
            assert choice.proposal
            proposal = Proposal(*(each[rows] for each in choice.proposal))
            clues = benefit_clues(decider.policy, decider.lookahead, planner, proposal)
            gains = torch.tensor([choice.gains[row] for row in rows], device=data.device).sqrt()
            found.append((proposal.context.mean(2, keepdim=True), proposal.chunk, clues, gains))
    return [torch.cat(parts) for parts in zip(*found, strict=True)]
