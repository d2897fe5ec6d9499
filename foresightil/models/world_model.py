"""An ensemble that predicts the latent one stride ahead."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.models.base import Chunk, Config, Context, Latent, Layout, Model, Scores
from foresightil.models.layers import ResidualMLP, root_mean_square, situation, spread

HUBER_BETA = 0.1
STILL = 0.3
"""A change below this share of the usual one counts as standing still."""


class WorldModelConfig(Config):
    layout: Layout
    members: int
    width: int
    depth: int


class Prediction(NamedTuple):
    latent: Latent
    """The members' mean."""
    change: Latent
    deviation: Latent
    """The members' standard deviation."""


class WorldModel(Model[WorldModelConfig]):
    config_type = WorldModelConfig

    def __init__(self, config: WorldModelConfig) -> None:
        super().__init__(config)
        self.layout = layout = config.layout
        self.input_size = layout.context * layout.dim + layout.stride * layout.action
        self.network = ResidualMLP(self.input_size, layout.dim, config.width, config.depth, config.members)
        self.change_scale = nn.Buffer(torch.ones(layout.dim))
        self.usual_motion, self.doubt_scale = nn.Buffer(torch.ones(())), nn.Buffer(torch.ones(()))

    def fit_change_scale(self, changes: Latent) -> None:
        visual = self.layout.visual
        self.change_scale.copy_(spread(changes[:, 0]))
        if visual:
            self.change_scale[:visual] = spread(changes[:, 0, :visual].flatten())
        self.usual_motion.copy_(root_mean_square(changes[..., self.layout.scene]).mean().clamp(min=1e-6))

    def forward(self, context: Context, chunk: Chunk) -> Prediction:
        inputs = situation(context, chunk, self.layout.stride).expand(self.config.members, -1, -1)
        changes = (self.network(inputs) * self.change_scale).unsqueeze(-2)
        change = changes.mean(0)
        return Prediction(context[:, -1] + change, change, (changes - change).square().mean(0).sqrt())

    def doubt(self, prediction: Prediction) -> Scores:
        """Disagreement for each unit of predicted motion, in units of its spread over the training data.

        Disagreement by itself is lowest where nothing is touched, and a planner that avoids it learns to keep away.
        """
        scene = self.layout.scene
        motion = root_mean_square(prediction.change[..., scene]) + STILL * self.usual_motion
        return prediction.deviation[..., scene].mean((1, 2)) / motion / self.doubt_scale

    def loss(self, context: Context, chunk: Chunk, following: Latent) -> Tensor:
        """Each member learns from its own slice of the batch."""
        predicted = self.network(situation(context, chunk, self.layout.stride).unflatten(0, (self.config.members, -1)))
        target = (following - context[:, -1]).flatten(1) / self.change_scale
        return F.smooth_l1_loss(predicted.flatten(0, 1), target, beta=HUBER_BETA)
