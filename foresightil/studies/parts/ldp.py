"""Latent diffusion planning (Xie et al., 2025): forecast our latents, then find the actions that lead to the first."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from foresightil.control.decider import Decider
from foresightil.models.base import Chunk, Context, Latent
from foresightil.models.diffusion import Code, denoised, denoising_loss, reverse_steps
from foresightil.models.layers import Normaliser, ResidualMLP, now_and_changes
from foresightil.pipeline.model_stage import ModelStage
from foresightil.settings import PolicySettings
from foresightil.studies.parts.baseline import Baseline, experience, halved, stride_actions
from foresightil.training.imitation import Imitation
from foresightil.training.loop import Trainer, pick
from foresightil.training.trajectories import Trajectories

FORECAST_STRIDES = 1
"""On Push-T each longer forecast did worse."""
STEPS = reverse_steps("ddim", 10)


class Denoiser(nn.Module):
    def __init__(self, condition: int, code: int, settings: PolicySettings) -> None:
        super().__init__()
        self.network = ResidualMLP(condition + code + 2, code, settings.width, settings.depth)

    def forward(self, condition: Tensor, code: Code, time: Tensor | float) -> Code:
        angle = (math.pi * time * code.new_ones(len(code), 1)).float()
        return self.network(torch.cat([condition, code, angle.sin(), angle.cos()], dim=1))


class Ldp(Baseline):
    def __init__(self, decider: Decider, settings: PolicySettings) -> None:
        super().__init__(decider)
        seen, self.forecast_size = self.layout.context * self.latent_size, FORECAST_STRIDES * self.latent_size
        self.noise_size = self.forecast_size + self.action_size
        self.scale = Normaliser(self.forecast_size)
        self.planner = Denoiser(seen + self.latent_size, self.forecast_size, settings)
        self.inverse = Denoiser(seen + self.latent_size, self.action_size, settings)

    def wish(self, context: Context, goal: Latent) -> Tensor:
        return 2 * torch.cat([now_and_changes(context), goal * self.config.goal_conditioned], dim=2).flatten(1)

    def move(self, context: Context, forecast: Code) -> Tensor:
        return torch.cat([2 * now_and_changes(context).flatten(1), forecast[:, : self.latent_size]], dim=1)

    def forward(self, context: Context, goal: Latent, noise: Tensor) -> Chunk:
        for_latents, for_actions = noise.split([self.forecast_size, self.action_size], dim=1)
        forecast = denoised(partial(self.planner, self.wish(context, goal)), for_latents, STEPS)
        return self.as_chunk(denoised(partial(self.inverse, self.move(context, forecast)), for_actions, STEPS))


def from_demonstrations(work: ModelStage, decider: Decider) -> Decider:
    return _trained(work, decider, play=False)


def with_play(work: ModelStage, decider: Decider) -> Decider:
    return _trained(work, decider, play=True)


def _trained(work: ModelStage, decider: Decider, play: bool) -> Decider:
    settings, (data, frames) = work.stage.workspace.settings, experience(work, play)
    shown = Imitation(data, halved(settings.policy), settings.goals == "per_episode")
    return train_ldp(work.trainer, shown, frames, decider).in_charge_of(decider)


def train_ldp(trainer: Trainer, shown: Imitation, transitions: Tensor, decider: Decider) -> Ldp:
    """The planner learns from demonstrations, and the inverse dynamics from all of `transitions`."""
    data, settings = shown.data, shown.settings
    model = Ldp(decider, settings).to(trainer.device)
    model.scale.fit(_changes(data, data.thinned(shown.frames)))

    def planning() -> Tensor:
        at = shown.batch()
        return denoising_loss(partial(model.planner, model.wish(*shown.seen(at))), model.scale(_changes(data, at)))

    def inverting() -> Tensor:
        at = pick(transitions, settings.batch)
        context = data.with_noise(data.context(at, data.random_views(at)), settings.noise)
        condition = model.move(context, model.scale(_changes(data, at)))
        return denoising_loss(partial(model.inverse, condition), stride_actions(data, at))

    trainer.fit("LDP's planner", model.planner, planning, settings, len(shown.frames))
    trainer.fit("LDP's inverse dynamics", model.inverse, inverting, settings, len(transitions))
    return model


def _changes(data: Trajectories, at: Tensor) -> Code:
    """From each frame's latent to each of those that follow it by whole strides."""
    strides = data.layout.stride * torch.arange(1, FORECAST_STRIDES + 1, device=at.device)
    ahead = torch.minimum(at[:, None] + strides, data.last[at, None])
    return (data.latent(ahead) - data.latent(at)[:, None]).flatten(1)
