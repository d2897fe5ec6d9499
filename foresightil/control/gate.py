"""The signals by which a gated controller picks the decisions to plan."""

from typing import NamedTuple

import torch
from torch import Tensor

from foresightil.bundle.parts import Lookahead
from foresightil.control.planner import worth
from foresightil.models.base import Chunk, Context, Latent, Scores
from foresightil.models.benefit import Clues
from foresightil.models.fusion import Fusion
from foresightil.models.policy import Policy
from foresightil.models.uncertainty import error_clues, log_size
from foresightil.models.value import Embedding
from foresightil.settings import PlannerSettings


class Proposal(NamedTuple):
    """What the policy would do, and where."""

    context: Context
    chunk: Chunk
    goal: Latent
    goal_embedding: Embedding
    plan_left: Scores
    """The share of the last plan that is still to be followed."""


def expected_error(lookahead: Lookahead, context: Context, chunk: Chunk) -> Scores:
    assert lookahead.uncertainty
    return lookahead.uncertainty(context, chunk, lookahead.world_model(context, chunk))


def expected_benefit(
    policy: Policy | Fusion, lookahead: Lookahead, settings: PlannerSettings, *parts: Tensor
) -> Scores:
    """`parts` are a proposal's."""
    assert lookahead.benefit
    proposal = Proposal(*parts)
    return lookahead.benefit(proposal.context, proposal.chunk, benefit_clues(policy, lookahead, settings, proposal))


def benefit_clues(
    policy: Policy | Fusion, lookahead: Lookahead, settings: PlannerSettings, proposal: Proposal
) -> Clues:
    """What one step of imagination shows: how sure it is, and whether the proposal gets anywhere."""
    context, chunk, goal, embedding, plan_left = proposal
    prediction = lookahead.world_model(context, chunk)
    latents = torch.cat([context[:, 0], context[:, -1], prediction.latent])
    before, now, then = worth(policy, lookahead, settings, latents, goal, embedding).chunk(3)
    doubt = log_size(lookahead.world_model.doubt(prediction))
    own = torch.stack([now, now - before, then - now, doubt, plan_left], dim=1)
    return torch.cat([error_clues(prediction, lookahead.world_model.layout), own], dim=1)
