"""The benefit head: by how much a search would beat the policy's proposal, guessed without making one."""

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from foresightil.models.base import Chunk, Config, Context, Layout, Model, Scores
from foresightil.models.layers import Normaliser, ResidualMLP
from foresightil.models.uncertainty import with_situation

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
        self.normalise = Normaliser(CLUES)
        self.network = ResidualMLP(CLUES + config.layout.situation, 1, config.width, depth=1)

    def forward(self, context: Context, chunk: Chunk, clues: Clues) -> Scores:
        seen = with_situation(self.normalise(clues), context, chunk, self.config.layout)
        return F.softplus(self.network(seen)[:, 0]) + LEAST
