"""Frames and state to a latent: keypoints found in the backbone's features, then the normalised state."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from foresightil.models.actions import ActionCodec
from foresightil.models.backbone import Backbone, BackboneConfig
from foresightil.models.base import Config, Latent, Layout, Model
from foresightil.models.familiar import Familiar
from foresightil.models.layers import Normaliser
from foresightil.models.limits import ActionLimits
from foresightil.models.rotations import Rotations
from foresightil.spec import RobotSpec

PRINCIPAL_CHANNELS = 32
VISUAL_SPREAD = 0.6
WHITENING = 0.8
QUIET = 0.01
"""Directions with less than this share of the largest variance are mostly noise, and are not lifted further."""


class EncoderConfig(Config):
    spec: RobotSpec
    layout: Layout
    backbone: BackboneConfig | None
    keypoints: int
    width: int


class Keypoints(nn.Module):
    """One camera's keypoints: each is the centre of a learned heat map, from -1 to 1 across the frame."""

    def __init__(self, backbone: BackboneConfig, keypoints: int, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(backbone.channels))
        self.components = nn.Buffer(torch.zeros(backbone.channels, PRINCIPAL_CHANNELS))
        self.heat = nn.Sequential(
            nn.Conv2d(PRINCIPAL_CHANNELS, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, keypoints, 1, bias=False),
        )
        centres = (2 * torch.arange(backbone.side) + 1) / backbone.side - 1
        self.cells = nn.Buffer(torch.cartesian_prod(centres, centres).flip(1))

    def fit_projection(self, features: Float[Tensor, "batch side side channels"]) -> None:
        cells = features.flatten(0, 2)
        self.mean.copy_(cells.mean(0))
        variances, directions = (part[..., -PRINCIPAL_CHANNELS:].flip(-1) for part in torch.linalg.eigh(cells.T.cov()))
        # Half-way to white: faint channels count for more, without lifting noise to the level of signal.
        components = directions / (variances.clamp(min=0) + 1e-4 * variances[0].abs() + 1e-8) ** 0.25
        self.components.copy_(components / ((cells - self.mean) @ components).std().clamp(min=1e-3))

    def project(self, features: Float[Tensor, "*cells channels"]) -> Float[Tensor, "*cells principal"]:
        return (features - self.mean) @ self.components

    def forward(self, projected: Float[Tensor, "batch side side principal"]) -> Float[Tensor, "batch keypoints 2"]:
        heat = self.heat(projected.permute(0, 3, 1, 2)).flatten(2)
        with torch.autocast(heat.device.type, enabled=False):  # bfloat16 would round a position by a quarter pixel
            return heat.float().softmax(-1) @ self.cells


class Encoder(Model[EncoderConfig]):
    config_type = EncoderConfig

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.layout = layout = config.layout
        self.state, self.state_rotations = Normaliser(layout.state), Rotations(layout.state)
        self.actions, self.limits = ActionCodec(layout), ActionLimits(layout.state, layout.action)
        self.familiar = Familiar(len(config.spec.cameras), layout.state)
        self.visual_mean = nn.Buffer(torch.zeros(layout.visual))
        self.visual_scale = nn.Buffer(torch.eye(layout.visual))
        self.heads: list[Keypoints] = []
        if config.backbone:
            self.backbone = Backbone(config.backbone)
            self.heads = [Keypoints(config.backbone, config.keypoints, config.width) for _ in config.spec.cameras]
        self.cameras = nn.ModuleList(self.heads)

    def fit_visual_scale(self, keypoints: Float[Tensor, "batch visual"]) -> None:
        """Mostly whiten: an object's turn moves its keypoints far less than its travel does, and matters as much."""
        self.visual_mean.copy_(keypoints.mean(0))
        variances, directions = (part.to(keypoints) for part in torch.linalg.eigh(keypoints.T.cov().cpu()))
        gains = (variances.clamp(min=0) + QUIET * variances.max() + 1e-8) ** (-WHITENING / 2)
        spread = (variances * gains**2).mean().clamp(min=1e-6).sqrt()
        self.visual_scale.copy_(directions * gains @ directions.T * VISUAL_SPREAD / spread)

    def keypoints(
        self,
        projected: Float[Tensor, "batch cameras side side principal"],
        shifts: Float[Tensor, "batch cameras 2"],
    ) -> Float[Tensor, "batch visual"]:
        """The keypoints of shifted views, moved back to where they are in the frame."""
        found = [head(projected[:, n].float()) - shifts[:, n, None] for n, head in enumerate(self.heads)]
        return torch.cat(found, dim=1).flatten(1)

    def latent(self, keypoints: Float[Tensor, "*batch visual"], state: Float[Tensor, "*batch state"]) -> Latent:
        visual = (keypoints - self.visual_mean) @ self.visual_scale
        return torch.cat([visual, self.state(self.state_rotations.continuous(state))], dim=-1).unsqueeze(-2)

    def forward(
        self, images: Sequence[UInt8[Tensor, "batch height width 3"]], state: Float[Tensor, "batch state"]
    ) -> Latent:
        state = state.to(self.visual_mean.device)
        found = [
            head(head.project(self.backbone(self.backbone.resize(frames)))).flatten(1)
            for head, frames in zip(self.heads, images, strict=True)
        ]
        return self.latent(torch.cat([state[:, :0], *found], dim=1), state)
