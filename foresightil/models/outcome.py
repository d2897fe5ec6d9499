"""The part of the value that is learned from outcomes: how soon, if at all, an episode succeeds from here."""

import torch
from torch import Tensor

from foresightil.models.aim import Aim
from foresightil.models.base import Config, Latent, Layout, Model, Scores
from foresightil.models.layers import ResidualMLP
from foresightil.models.transformer import Reader


class OutcomeConfig(Config):
    layout: Layout
    width: int
    depth: int
    goal_conditioned: bool
    aims: bool


class Outcome(Model[OutcomeConfig]):
    config_type = OutcomeConfig

    def __init__(self, config: OutcomeConfig) -> None:
        super().__init__(config)
        layout = config.layout
        self.aim = Aim(layout) if config.aims else None
        blank = torch.zeros(1, layout.tokens, layout.dim)
        sizes = self._seen(blank, blank).shape[2], 1, config.width, config.depth
        self.network = Reader(layout, *sizes) if layout.has_patches else ResidualMLP(*sizes)

    def logit(self, latent: Latent, goal: Latent) -> Scores:
        return self.network(self._seen(latent, goal).flatten(1))[:, 0]

    def forward(self, latent: Latent, goal: Latent) -> Scores:
        """1 where the task is done, less for each stride before that, and 0 on the way to a failure."""
        return self.logit(latent, goal).sigmoid()

    def _seen(self, latent: Latent, goal: Latent) -> Tensor:
        seen = [latent, *[goal] * self.config.goal_conditioned]
        return torch.cat([*seen, self.aim(latent, goal)] if self.aim else seen, dim=2)
