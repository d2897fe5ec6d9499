"""How far each keypoint is from where it would be if the robot were moving it."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

RADIUS = 0.1
"""Where the frame is 2 across. Farther offsets keep only their direction."""
GAIN, RIDGE, ROUNDS = 1.5, 1e-4, 4


class Contacts(nn.Module):
    """Steering a small object turns on a few millimetres between it and the robot, out of a whole table.

    A network is slow to find that difference between two positions, so it is handed over ready made.
    """

    def __init__(self, keypoints: int, state: int) -> None:
        super().__init__()
        self.places = nn.Buffer(torch.zeros(keypoints, (state + 1) ** 2, 2))

    def fit(self, keypoints: Float[Tensor, "batch visual"], later: Tensor, state: Float[Tensor, "batch state"]) -> None:
        """`later` are the keypoints of the next encoded frames. What moves is taken to be in the robot's hands."""
        terms, points = _terms(state), keypoints.unflatten(1, (-1, 2)).transpose(0, 1)
        speeds = (later - keypoints).unflatten(1, (-1, 2)).norm(dim=-1).T
        weights = moving = (speeds / (speeds.quantile(0.9, dim=1, keepdim=True) + 1e-8)).clamp(max=1) ** 4
        ridge = RIDGE * torch.eye(terms.shape[1], device=terms.device)
        for _ in range(ROUNDS):
            weighted = terms.T * weights[:, None] / len(terms)
            self.places.copy_(torch.linalg.solve(weighted @ terms + ridge, weighted @ points))
            weights = moving / (1 + (points - terms @ self.places).square().sum(-1) / RADIUS**2) ** 2

    def forward(self, keypoints: Float[Tensor, "*batch visual"], state: Float[Tensor, "*batch state"]) -> Tensor:
        offsets = keypoints.unflatten(-1, (-1, 2)) - torch.einsum("...t,ktd->...kd", _terms(state), self.places)
        return (GAIN * offsets / (offsets.square().sum(-1, keepdim=True) + RADIUS**2).sqrt()).flatten(-2)


def _terms(state: Float[Tensor, "*batch state"]) -> Tensor:
    """Of a quadratic, which is enough for perspective."""
    values = nn.functional.pad(state, (1, 0), value=1)
    return (values[..., None] * values[..., None, :]).flatten(-2)
