"""An ensemble that predicts the latent one stride ahead."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Chunk, Config, Context, Latent, Layout, Model, Scores
from foresightil.models.layers import ResidualMLP, advanced, root_mean_square, situation, spread
from foresightil.models.transformer import PatchTransformer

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


class Step(NamedTuple):
    """What followed a context, one stride after the step before."""

    chunk: Chunk
    following: Latent
    happened: Scores
    """False past the end of an episode."""


class WorldModel(Model[WorldModelConfig]):
    config_type = WorldModelConfig

    def __init__(self, config: WorldModelConfig) -> None:
        super().__init__(config)
        self.layout = layout = config.layout
        sizes = layout.situation, layout.dim, config.width, config.depth, config.members
        self.network = PatchTransformer(layout, *sizes) if layout.has_patches else ResidualMLP(*sizes)
        self.change_scale = nn.Buffer(torch.ones(layout.dim))
        self.usual_motion, self.doubt_scale = nn.Buffer(torch.ones(())), nn.Buffer(torch.ones(()))

    def fit_change_scale(self, changes: Latent) -> None:
        visual = self.layout.visual
        self.change_scale.copy_(spread(changes[:, 0]))
        if visual:
            self.change_scale[:visual] = spread(changes[..., :visual].flatten())
        self.usual_motion.copy_(root_mean_square(changes[..., self.layout.scene]).mean().clamp(min=1e-6))

    def forward(self, context: Context, chunk: Chunk) -> Prediction:
        inputs = situation(context, chunk, self.layout.stride).expand(self.config.members, -1, -1)
        changes = self._changes(inputs) * self.change_scale
        change = changes.mean(0)
        return Prediction(context[:, -1] + change, change, (changes - change).square().mean(0).sqrt())

    def doubt(self, prediction: Prediction) -> Scores:
        """Disagreement for each unit of predicted motion, in units of its spread over the training data.

        Disagreement by itself is lowest where nothing is touched, and a planner that avoids it learns to keep away.
        """
        scene = self.layout.scene
        motion = root_mean_square(prediction.change[..., scene]) + STILL * self.usual_motion
        return prediction.deviation[..., scene].mean((1, 2)) / motion / self.doubt_scale

    def loss(self, context: Context, steps: Sequence[Step]) -> Tensor:
        """Each member learns from its own slice of the batch, and goes on from its own predictions."""
        losses = []
        for chunk, following, happened in steps:
            inputs = situation(context, chunk, self.layout.stride).unflatten(0, (self.config.members, -1))
            change, counts = self._changes(inputs).flatten(0, 1), happened[:, None, None]
            target = (following - context[:, -1]) / self.change_scale
            losses.append(F.smooth_l1_loss(change * counts, target * counts, beta=HUBER_BETA))
            context = advanced(context, context[:, -1] + change * self.change_scale)
        return torch.stack(losses).mean()

    def _changes(self, inputs: Float[Tensor, "members batch*tokens size"]) -> Float[Tensor, "members batch tokens dim"]:
        layout = self.layout
        changes = self.network(inputs).unflatten(1, (-1, layout.tokens))
        if not layout.has_patches:
            return changes
        visual, state = changes.split([layout.visual, layout.state], dim=-1)
        return torch.cat([visual, state.mean(2, keepdim=True).expand_as(state)], dim=-1)  # all tokens hold one state
