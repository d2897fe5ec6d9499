"""How far the scene is from its goal, magnified where that is little.

Demonstrators stop once it is good enough, each on their own side of the goal. Imitating them stops there too. So the
policy learns to reach each episode's own ending, and is then aimed at the middle of them all.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Latent, Layout, Scores

TRUST = 1.5
"""A value counts by its spread to this power. Under `encoder.stillness`, that spread is how steady it is."""
ARRIVED = 0.625
"""The share of the radius at which arrival is one half."""


class Aim(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.scene = layout.scene
        self.weights = nn.Buffer(torch.ones(layout.scene.stop))

    def fit(self, latents: Latent, radius: float) -> None:
        spreads = latents[:, 0, self.scene].std(0, correction=0)
        widest = spreads.max().clamp(min=1e-6)
        self.weights.copy_((spreads / widest) ** TRUST / (widest * radius))

    def forward(self, latent: Latent, goal: Latent) -> Float[Tensor, "batch tokens scene"]:
        """The offset in radii. Beyond one, it keeps only its direction."""
        offset = self._offset(latent, goal)
        return offset * (1 + offset.square().sum(-1, keepdim=True)).rsqrt()

    def arrival(self, latent: Latent, goal: Latent) -> Scores:
        """1 at the goal, and 0 far from it."""
        return 1 / (1 + self._offset(latent, goal).square().sum((1, 2)) / ARRIVED**2)

    def _offset(self, latent: Latent, goal: Latent) -> Tensor:
        return (latent - goal)[..., self.scene] * self.weights
