"""Hierarchical implicit Q-learning (Park et al., 2023), on our latents, with a stride as its step."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.control.decider import Decider
from foresightil.models.base import Chunk, Context, Latent
from foresightil.models.layers import ResidualMLP, now_and_changes
from foresightil.pipeline.model_stage import ModelStage
from foresightil.settings import PolicySettings
from foresightil.studies.parts.baseline import Baseline, experience, halved, stride_actions
from foresightil.training.imitation import blurred
from foresightil.training.loop import Trainer, pick
from foresightil.training.trajectories import Trajectories
from foresightil.training.value import discounted_wait

REPRESENTATION, HEADS = 10, 2
DISCOUNT, EXPECTILE, TARGET_RATE = 0.92, 0.7, 0.05
PRESENT_GOALS, RANDOM_GOALS = 0.2, 0.3
"""The shares of the value's goals. The rest lie ahead in the same episode."""
SHARPNESS, MOST_WEIGHT = 1.0, 100.0


class Critic(nn.Module):
    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.goal = ResidualMLP(2 * size, REPRESENTATION, width, depth=1)
        self.heads = ResidualMLP(size + REPRESENTATION, 1, width, depth=1, members=HEADS)

    def represent(self, latent: Latent, goal: Latent) -> Tensor:
        return _on_sphere(self.goal(torch.cat([latent, goal], dim=1).flatten(1)))

    def forward(self, latent: Latent, goal: Latent) -> Tensor:
        """(heads, batch) minus the discounted strides to the goal."""
        inputs = torch.cat([latent.flatten(1), self.represent(latent, goal)], dim=1)
        return self.heads(inputs.expand(HEADS, -1, -1))[..., 0] / (1 - DISCOUNT) / 4


class Hiql(Baseline):
    """The high level proposes a subgoal's representation, and the low level acts toward it. Both act by their means."""

    def __init__(self, decider: Decider, settings: PolicySettings) -> None:
        super().__init__(decider)
        seen, sizes = self.layout.context * self.latent_size, (settings.width, settings.depth)
        self.high = ResidualMLP(seen + self.latent_size, REPRESENTATION, *sizes)
        self.low = ResidualMLP(seen + REPRESENTATION, self.action_size, *sizes)

    def forward(self, context: Context, goal: Latent, noise: Tensor) -> Chunk:
        subgoal = _on_sphere(self.high(_joined(context, goal)))
        return self.as_chunk(self.low(_joined(context, subgoal)))


def from_demonstrations(work: ModelStage, decider: Decider) -> Decider:
    return _trained(work, decider, play=False)


def with_play(work: ModelStage, decider: Decider) -> Decider:
    return _trained(work, decider, play=True)


def _trained(work: ModelStage, decider: Decider, play: bool) -> Decider:
    settings = halved(work.stage.workspace.settings.policy)
    return train_hiql(work.trainer, *experience(work, play), decider, settings).in_charge_of(decider)


def train_hiql(
    trainer: Trainer, data: Trajectories, frames: Tensor, decider: Decider, settings: PolicySettings
) -> Hiql:
    model, stride = Hiql(decider, settings).to(trainer.device), data.layout.stride
    critic = _train_critic(trainer, data, frames, model.latent_size, settings)

    def weighted(errors: Tensor, now: Latent, then: Latent, goal: Latent) -> Tensor:
        advantage = (critic(then, goal) - critic(now, goal)).mean(0)
        return ((SHARPNESS * advantage).exp().clamp(max=MOST_WEIGHT) * errors.square().mean(1)).mean()

    def loss() -> Tensor:
        at = pick(frames, settings.batch)
        views, last = data.random_views(at), data.last[at]
        far = torch.minimum(at + ((last - at) * 2 * torch.rand(len(at), device=at.device)).long() + stride, last)
        context, goal = blurred(data, data.context(at, views), settings), data.goal_picture(far, views)
        now, following = data.latent(at, views), data.latent(at + stride, views)
        subgoal = data.latent(torch.minimum(at + data.layout.chunk, far), views)
        wanted = critic.represent(now, subgoal)
        high = weighted(model.high(_joined(context, goal)) - wanted, now, subgoal, goal)
        return high + weighted(model.low(_joined(context, wanted)) - stride_actions(data, at), now, following, subgoal)

    trainer.fit("HIQL's two policies", model, loss, settings, len(frames))
    return model


def _train_critic(trainer: Trainer, data: Trajectories, frames: Tensor, size: int, settings: PolicySettings) -> Critic:
    critic, stride = Critic(size, settings.width).to(trainer.device), data.layout.stride
    target = copy.deepcopy(critic).requires_grad_(False)

    def loss() -> Tensor:
        at = pick(frames, settings.batch)
        kind, wait, hidden = torch.rand(3, len(at), device=at.device)
        ahead = torch.minimum(at + stride * (1 + discounted_wait(wait, DISCOUNT)), data.last[at])
        goal_at = torch.where(
            kind < PRESENT_GOALS, at, torch.where(kind > 1 - RANDOM_GOALS, pick(frames, len(at)), ahead)
        )
        views = data.random_views(at)
        # The final goal comes as a picture and a subgoal with its state, so it learns both.
        goal = torch.where(hidden[:, None, None] < 0.5, data.goal_picture(goal_at, views), data.latent(goal_at, views))
        now, following = data.latent(at, views), data.latent(at + stride, views)
        with torch.no_grad():
            for slow, fast in zip(target.parameters(), critic.parameters(), strict=True):
                slow.lerp_(fast, TARGET_RATE)
            left = (goal_at - at) / stride
            reached = (left >= 0) & (left <= 1) & (goal_at <= data.last[at])
            backed_up = torch.where(reached, -left, DISCOUNT * target(following, goal) - 1)
            better = backed_up.amin(0) >= target(now, goal).mean(0)
        return (torch.where(better, EXPECTILE, 1 - EXPECTILE) * (backed_up - critic(now, goal)).square()).mean()

    trainer.fit("HIQL's value", critic, loss, settings, len(frames))
    return critic


def _joined(context: Context, aim: Tensor) -> Tensor:
    return torch.cat([now_and_changes(context).flatten(1), aim.flatten(1)], dim=1)


def _on_sphere(values: Tensor) -> Tensor:
    return math.sqrt(REPRESENTATION) * F.normalize(values, dim=1)
