"""What one camera's grid of features gives to the latent: a few keypoints, or every patch."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.backbone import BackboneConfig, Grid

PRINCIPAL_CHANNELS = 32
VISUAL_SPREAD = 0.6

type Projected = Float[Tensor, "batch side side principal"]
type Shift = Float[Tensor, "batch 2"] | None


class Head(nn.Module):
    def __init__(self, channels: int, principal: int) -> None:
        super().__init__()
        self.mean, self.components = nn.Buffer(torch.zeros(channels)), nn.Buffer(torch.zeros(channels, principal))

    def fit_projection(self, features: Grid) -> None:
        cells, kept = features.flatten(0, 2), self.components.shape[1]
        self.mean.copy_(cells.mean(0))
        variances, directions = (part[..., -kept:].flip(-1) for part in torch.linalg.eigh(cells.T.cov()))
        # Half-way to white: faint channels count for more, without lifting noise to the level of signal.
        components = directions / (variances.clamp(min=0) + 1e-4 * variances[0].abs() + 1e-8) ** 0.25
        self.components.copy_(components / ((cells - self.mean) @ components).std().clamp(min=1e-3))

    def project(self, features: Float[Tensor, "*batch side side channels"]) -> Tensor:
        return (features - self.mean) @ self.components


class Keypoints(Head):
    """Each is the centre of a learned heat map, from -1 to 1 across the frame."""

    def __init__(self, backbone: BackboneConfig, keypoints: int, width: int) -> None:
        super().__init__(backbone.channels, PRINCIPAL_CHANNELS)
        self.heat = nn.Sequential(
            nn.Conv2d(PRINCIPAL_CHANNELS, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, keypoints, 1, bias=False),
        )
        centres = (2 * torch.arange(backbone.side) + 1) / backbone.side - 1
        self.cells = nn.Buffer(torch.cartesian_prod(centres, centres).flip(1))

    def forward(self, projected: Projected, shift: Shift = None) -> Float[Tensor, "batch keypoints*2"]:
        """Those of a shifted view are moved back to where they are in the frame."""
        heat = self.heat(projected.permute(0, 3, 1, 2)).flatten(2)
        with torch.autocast(heat.device.type, enabled=False):  # bfloat16 would round a position by a quarter pixel
            found = heat.float().softmax(-1) @ self.cells
        return (found if shift is None else found - shift[:, None]).flatten(1)


class Patches(Head):
    """Each patch's own mean is taken off, so that the principal channels go to what changes and not to the room."""

    def __init__(self, backbone: BackboneConfig, channels: int) -> None:
        super().__init__(backbone.channels, channels)
        self.background = nn.Buffer(torch.zeros(backbone.side, backbone.side, backbone.channels))

    def fit_projection(self, features: Grid) -> None:
        self.background.copy_(features.mean(0))
        super().fit_projection(features - self.background)

    def project(self, features: Float[Tensor, "*batch side side channels"]) -> Tensor:
        return super().project(features - self.background)

    def forward(self, projected: Projected, shift: Shift = None) -> Float[Tensor, "batch tokens*principal"]:
        """A shifted view cannot be moved back, and stands for a camera that was mounted a little differently."""
        return VISUAL_SPREAD * projected.flatten(1)
