"""Two ways to redraw a frame's features from its keypoints. Only the encoder's training uses them."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.layers import Linear, ResidualMLP, spread

WHOLE_WIDTH, SPOT_WIDTH = 128, 32
ROBOT_SPOTS = 2
FIRST_RADIUS, LAST_RADIUS = 0.4, 0.15
"""Of a spot, where the frame is 2 across. Wide ones find an object from afar, and narrow ones must then sit on it."""

type Scenes = Float[Tensor, "batch cameras side side principal"]


class Whole(ResidualMLP):
    """An MLP draws the whole grid. Its keypoints need not lie on anything."""

    CHANNELS, WEIGHT = 8, 0.5

    def __init__(self, visual: int, state: int, sample: Scenes) -> None:
        scenes = sample[..., : self.CHANNELS].float().flatten(1)
        super().__init__(visual + state, scenes.shape[1], WHOLE_WIDTH, 1)
        self.mean, self.spread = scenes.mean(0), spread((scenes - scenes.mean(0)).flatten())

    def loss(self, keypoints: Tensor, scaled: Tensor, state: Tensor, scenes: Scenes, progress: float) -> Tensor:
        wanted = (scenes[..., : self.CHANNELS].flatten(1) - self.mean) / self.spread
        return self.WEIGHT * F.mse_loss(self(torch.cat([scaled, state], dim=1)), wanted)


class Spots(nn.Module):
    """Each keypoint paints only around itself, on a fixed background, and so must lie on what it draws.

    A few more spots are placed from the state alone. They draw the robot, which leaves the keypoints to the objects.
    """

    CHANNELS, WEIGHT = 16, 32.0

    def __init__(self, visual: int, state: int, sample: Scenes, cells: Float[Tensor, "cells 2"]) -> None:
        super().__init__()
        scenes, cameras = sample[..., : self.CHANNELS].float().flatten(2, 3), sample.shape[1]
        self.cells, self.spread = cells, spread((scenes - scenes.mean(0)).flatten())
        self.background = nn.Parameter(scenes.cpu().median(0).values / self.spread.cpu())
        self.robot = ResidualMLP(state, cameras * ROBOT_SPOTS * 2, SPOT_WIDTH, 1)
        self.mix = Linear(visual // (2 * cameras) + ROBOT_SPOTS, SPOT_WIDTH, cameras)
        self.paint = Linear(SPOT_WIDTH, self.CHANNELS, cameras)

    def loss(self, keypoints: Tensor, scaled: Tensor, state: Tensor, scenes: Scenes, progress: float) -> Tensor:
        batch, cameras = scenes.shape[:2]
        spots = torch.cat([each.view(batch, cameras, 1, -1, 2) for each in (keypoints, self.robot(state))], dim=3)
        radius = FIRST_RADIUS * (LAST_RADIUS / FIRST_RADIUS) ** min(1, 2 * progress)
        nearness = ((self.cells[:, None] - spots).square().sum(-1) / (-2 * radius**2)).exp()
        painted = self.paint(F.silu(self.mix(nearness.transpose(0, 1).flatten(1, 2))))
        drawn = painted.unflatten(1, (batch, -1)).transpose(0, 1) + self.background
        return self.WEIGHT * F.mse_loss(drawn, scenes[..., : self.CHANNELS].flatten(2, 3).float() / self.spread)
