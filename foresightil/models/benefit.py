"""The benefit head: by how much a search would beat the policy's proposal, guessed without making one."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from foresightil.models.base import Chunk, Config, Context, Layout, Model, Scores
from foresightil.models.layers import Normaliser, ResidualMLP, situation

CLUES = 9
LEAST = 1e-6
"""A score must stay above 0, since the gate is its ratio to a threshold."""

type Clues = Float[Tensor, "batch clues"]


class BenefitConfig(Config):
    layout: Layout
    width: int


class Benefit(Model[BenefitConfig]):
    config_type = BenefitConfig

    def __init__(self, config: BenefitConfig) -> None:
        super().__init__(config)
        layout = config.layout
        self.normalise = Normaliser(CLUES)
        size = CLUES + layout.context * layout.dim + layout.stride * layout.action
        self.network = ResidualMLP(size, 1, config.width, depth=1)

    def forward(self, context: Context, chunk: Chunk, clues: Clues) -> Scores:
        seen = situation(context.mean(2, keepdim=True), chunk, self.config.layout.stride)
        return F.softplus(self.network(torch.cat([self.normalise(clues), seen], dim=1))[:, 0]) + LEAST
