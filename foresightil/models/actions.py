"""Between the robot's own actions and the normalised chunks that the models use."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Chunk, Latent, Layout
from foresightil.models.layers import least_squares, spread
from foresightil.models.rotations import Rotations


class ActionCodec(nn.Module):
    """A chunk is what the state at its start does not already explain.

    That is found by linear regression, so position targets become offsets from the present pose, and velocities stay
    as they are, without anyone saying which the robot uses.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.visual = layout.visual
        self.from_state = nn.Buffer(torch.zeros(layout.state, layout.action))
        self.mean, self.scale = nn.Buffer(torch.zeros(layout.action)), nn.Buffer(torch.ones(layout.action))
        self.rotations = Rotations(layout.action)

    def fit(self, state: Float[Tensor, "batch state"], actions: Float[Tensor, "batch steps action"]) -> None:
        """`state` is normalised, and `actions` are those that follow it."""
        actions = self.rotations.continuous(actions)
        self.from_state[:], self.mean[:] = least_squares(state, actions[:, 0])
        self.scale.copy_(spread((actions - self._anchor(state)).flatten(0, 1)))

    def encode(self, latent: Latent, actions: Float[Tensor, "batch steps action"]) -> Chunk:
        return (self.rotations.continuous(actions) - self._anchor(latent[:, 0, self.visual :])) / self.scale

    def decode(self, latent: Latent, chunk: Chunk) -> Float[Tensor, "batch steps action"]:
        """Actions in the robot's units, with its rotations still continuous."""
        return self.rotations.unit(chunk * self.scale + self._anchor(latent[:, 0, self.visual :]))

    def _anchor(self, state: Float[Tensor, "batch state"]) -> Float[Tensor, "batch 1 action"]:
        with torch.autocast(state.device.type, enabled=False):  # bfloat16 is too coarse for a position
            return (state @ self.from_state + self.mean)[:, None]
