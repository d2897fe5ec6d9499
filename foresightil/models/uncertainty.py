"""The uncertainty head: how large the world model's error will be on a proposed chunk.

Held-out transitions are too few to train a network on. So the network learns which situations are hard from the
errors on training transitions, and only a linear read-out is fitted to errors that the world model never saw.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Chunk, Config, Context, Layout, Model, Scores
from foresightil.models.layers import Normaliser, ResidualMLP, root_mean_square, situation
from foresightil.models.world_model import Prediction

CLUES = 4
ERROR_FLOOR = 1e-4


class UncertaintyConfig(Config):
    layout: Layout
    width: int


class Uncertainty(Model[UncertaintyConfig]):
    config_type = UncertaintyConfig

    def __init__(self, config: UncertaintyConfig) -> None:
        super().__init__(config)
        self.layout = layout = config.layout
        self.normalise = Normaliser(CLUES)
        self.network = ResidualMLP(CLUES + layout.situation, 1, config.width, depth=1)
        self.read_out = nn.Buffer(torch.zeros(CLUES + 2))

    def evidence(self, context: Context, chunk: Chunk, prediction: Prediction) -> Float[Tensor, "batch evidence"]:
        clues = error_clues(prediction, self.layout)
        guess = self.network(with_situation(self.normalise(clues), context, chunk, self.layout))
        return torch.cat([clues, guess, torch.ones_like(guess)], dim=1)

    def forward(self, context: Context, chunk: Chunk, prediction: Prediction) -> Scores:
        return (self.evidence(context, chunk, prediction) @ self.read_out).clamp(max=30).exp()


def with_situation(clues: Tensor, context: Context, chunk: Chunk, layout: Layout) -> Float[Tensor, "batch size"]:
    """What a small head reads. Patches are averaged."""
    return torch.cat([clues, situation(context.mean(2, keepdim=True), chunk, layout.stride)], dim=1)


def error_clues(prediction: Prediction, layout: Layout) -> Float[Tensor, "batch clues"]:
    """Logarithms of the members' disagreement and of the predicted motion, for the scene and for everything."""
    parts = [each[..., part] for each in prediction[1:] for part in (layout.scene, slice(None))]
    return log_size(torch.stack([root_mean_square(part) for part in parts], dim=1))


def log_size(sizes: Tensor) -> Tensor:
    return (sizes + ERROR_FLOOR).log()
