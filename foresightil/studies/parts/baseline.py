"""What the baselines that take the policy's place have in common."""

import math
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from foresightil.control.decider import Decider
from foresightil.models.base import Chunk
from foresightil.models.fusion import members
from foresightil.models.policy import Policy
from foresightil.pipeline.model_stage import ModelStage
from foresightil.settings import PolicySettings
from foresightil.store.latents import is_rollout, recorded
from foresightil.training.trajectories import Trajectories


class Baseline(nn.Module):
    """It has our policy's tasks and goals, and gives the actions of one stride."""

    aim, noise_size = None, 1

    def __init__(self, decider: Decider) -> None:
        super().__init__()
        (policy,) = members(decider.policy)
        self.config, self.goals = policy.config, policy.goals
        self.layout = layout = policy.config.layout
        self.latent_size, self.action_size = layout.tokens * layout.dim, layout.stride * layout.action

    def as_chunk(self, actions: Tensor) -> Chunk:
        """The last action stands for those that are never executed."""
        steps = torch.arange(self.layout.chunk, device=actions.device).clamp(max=self.layout.stride - 1)
        return actions.unflatten(1, (self.layout.stride, -1))[:, steps]

    def in_charge_of(self, decider: Decider) -> Decider:
        return replace(decider, policy=cast(Policy, self.requires_grad_(False)))


def experience(work: ModelStage, play: bool) -> tuple[Trajectories, Tensor]:
    """The episodes, and the starts of the transitions to learn from. Play is any that is recorded, and the rollouts."""
    data = work.trajectories("latents", "rollouts")
    ids = [episode.id for episode in data.episodes if episode.split == "train"] if play else data.experts("train")
    # A rollout was seen only at its decisions. The latents between are blends.
    played = data.transitions([each for each in ids if is_rollout(each)], observed=True)
    return data, torch.cat([data.transitions(recorded(ids)), played])


def halved(settings: PolicySettings) -> PolicySettings:
    """A baseline trains in two phases, which share our policy's steps."""
    return settings.model_copy(update={"steps": math.ceil(settings.steps / 2)})


def stride_actions(data: Trajectories, frames: Tensor) -> Tensor:
    return data.chunk(frames)[:, : data.layout.stride].flatten(1)
