"""Frames and state to a latent: what the heads find in the backbone's features, then the normalised state."""

import operator
from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from foresightil.models.actions import ActionCodec
from foresightil.models.backbone import Backbone, Pixels
from foresightil.models.base import Chunk, Config, Latent, Layout, Model
from foresightil.models.contacts import Contacts
from foresightil.models.dinov2 import Dinov2, Dinov2Config
from foresightil.models.familiar import Familiar
from foresightil.models.heads import VISUAL_SPREAD, Head, Keypoints, Patches
from foresightil.models.layers import Normaliser
from foresightil.models.limits import ActionLimits
from foresightil.models.resnet import ResNet, ResNetConfig
from foresightil.models.rotations import Rotations
from foresightil.spec import RobotSpec

WHITENING = 0.8
QUIET = 0.01
"""Directions with less than this share of the largest variance are mostly noise, and are not lifted further."""
RESTING_SHARE, RESTING_ROUNDS = 0.25, 6
RIGID_VALUES = 4
"""In which the keypoints of one flat, rigid object vary: its place, and the cosine and sine of its turn."""

type Visual = Float[Tensor, "*batch tokens*visual"]


class EncoderConfig(Config):
    spec: RobotSpec
    layout: Layout
    backbone: ResNetConfig | Dinov2Config | None
    keypoints: int
    width: int
    contacts: bool = False
    """Whether the last of the visual values are the keypoints' `Contacts`."""
    dropped: int = 0
    """How many directions of the keypoints are too restless to keep."""


class Encoder(Model[EncoderConfig]):
    config_type = EncoderConfig

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.layout = layout = config.layout
        self.state, self.state_rotations = Normaliser(layout.state), Rotations(layout.state)
        self.actions, self.limits = ActionCodec(layout), ActionLimits(layout.state, layout.action)
        self.familiar = Familiar(len(config.spec.cameras), layout.state)
        self.found = (layout.visual + config.dropped) // (2 if config.contacts else 1)
        """The values that the heads give for each token."""
        self.contacts = Contacts(self.found // 2, layout.state) if config.contacts else None
        self.visual_mean = nn.Buffer(torch.zeros(self.found))
        self.visual_scale = nn.Buffer(torch.eye(self.found, self.found - config.dropped))
        self.backbone: Backbone
        self.heads: list[Head] = []
        if isinstance(config.backbone, Dinov2Config):
            self.backbone = Dinov2(config.backbone)
            self.heads = [Patches(config.backbone, layout.visual) for _ in config.spec.cameras]
        elif config.backbone:
            self.backbone = ResNet(config.backbone)
            self.heads = [Keypoints(config.backbone, config.keypoints, config.width) for _ in config.spec.cameras]
        self.cameras = nn.ModuleList(self.heads)

    def fit_visual_scale(self, keypoints: Float[Tensor, "batch visual"]) -> None:
        """Mostly whiten: an object's turn moves its keypoints far less than its travel does, and matters as much."""
        self.visual_mean.copy_(keypoints.mean(0))
        variances, directions = (part.to(keypoints) for part in torch.linalg.eigh(keypoints.T.cov().cpu()))
        gains = (variances.clamp(min=0) + QUIET * variances.max() + 1e-8) ** (-WHITENING / 2)
        spread = (variances * gains**2).mean().clamp(min=1e-6).sqrt()
        self.visual_scale.copy_(directions * gains @ directions.T * VISUAL_SPREAD / spread)

    def fit_steady_scale(self, keypoints: Float[Tensor, "batch visual"], later: Tensor) -> None:
        """Turn to the directions that change least while the scene rests, and spread each by how steady it is.

        Nothing says when it rests, so those are taken to be the pairs that change least, and the fit is repeated.
        """
        self.visual_mean.copy_(keypoints.mean(0))
        variances, directions = torch.linalg.eigh(keypoints.T.cov().cpu().double())
        white = directions / (variances.clamp(min=0) + 1e-6 * variances.max() + 1e-12).sqrt()
        resting = changes = (later - keypoints).cpu().double() @ white
        for _ in range(RESTING_ROUNDS):
            # A direction in which nothing ever changes is not steady but empty.
            empty = torch.diag(1 - variances.clamp(min=0) * white.square().sum(0))
            noises, steady = torch.linalg.eigh(resting.T @ resting / len(resting) + empty)
            sizes = (changes @ steady[:, :RIGID_VALUES]).norm(dim=1)
            resting = changes[sizes <= sizes.quantile(RESTING_SHARE)]
        noises = noises.clamp(min=1e-6)
        self.visual_scale.copy_((white @ steady * (noises[0] / noises) ** 0.25)[:, : self.visual_scale.shape[1]])

    def keep_axes(self, keypoints: Float[Tensor, "batch visual"], earlier_scale: Tensor) -> None:
        """Turn the latent as near to an earlier one as it goes. Directions that are found again may flip or swap."""
        new, old = (
            (keypoints - self.visual_mean) @ scale.to(keypoints) for scale in (self.visual_scale, earlier_scale)
        )
        left, _, right = torch.linalg.svd((new.T @ old).cpu())
        self.visual_scale.copy_(self.visual_scale @ (left @ right).to(keypoints))

    def visual(
        self,
        projected: Float[Tensor, "batch cameras side side principal"],
        shifts: Float[Tensor, "batch cameras 2"],
    ) -> Visual:
        return torch.cat([head(projected[:, n].float(), shifts[:, n]) for n, head in enumerate(self.heads)], dim=1)

    def see(self, *pixels: Pixels) -> Visual:
        """From each camera's pixels."""
        # A transformer's many layers are run once for all cameras.
        together = self.layout.has_patches
        grids = self.backbone(torch.cat(pixels)).chunk(len(pixels)) if together else map(self.backbone, pixels)
        return torch.cat([head(head.project(grid)) for head, grid in zip(self.heads, grids, strict=True)], dim=1)

    def latent(self, visual: Visual, state: Float[Tensor, "*batch state"]) -> Latent:
        visual = visual.unflatten(-1, (self.layout.tokens, self.found))
        state = self.state(self.state_rotations.continuous(state)).unsqueeze(-2).expand(*visual.shape[:-1], -1)
        contacts = [self.contacts(visual, state)] if self.contacts else []
        return torch.cat([(visual - self.visual_mean) @ self.visual_scale, *contacts, state], dim=-1)

    def forward(
        self,
        images: Sequence[UInt8[Tensor, "batch height width 3"]],
        state: Float[Tensor, "batch state"],
        run: Callable[..., Latent] = operator.call,
    ) -> Latent:
        """`run` is a quicker way to call a function of tensors."""
        pixels = [self.backbone.resize(each) for each in images]
        return run(self._perceive, state.to(self.visual_mean.device), *pixels)

    def commands(self, latent: Latent, chunk: Chunk, state: Float[Tensor, "batch state"]) -> tuple[Tensor, ...]:
        """A chunk's actions in the robot's units; the same within range; and the pose that they go on from."""
        wanted = self.actions.decode(latent, chunk)
        return wanted, self.limits.in_range(wanted), self.limits.pose(self.state_rotations.continuous(state))

    def _perceive(self, state: Float[Tensor, "batch state"], *pixels: Pixels) -> Latent:
        return self.latent(self.see(*pixels) if pixels else state[:, :0], state)
