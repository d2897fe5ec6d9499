"""The first stages of a pretrained ResNet, frozen, with batch normalisation folded into the convolutions.

It is written out because importing timm takes longer than a controller may take to start. A test holds it to timm.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from foresightil.errors import SettingsError
from foresightil.models.base import Config

CELL = 8
"""Pixels per side of one cell of the feature grid."""
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH_NORM_EPSILON = 1e-5


class BackboneConfig(Config):
    size: int
    blocks: tuple[int, ...]
    """Residual blocks in each stage that is run."""

    @property
    def channels(self) -> int:
        return 128 if len(self.blocks) == 2 else 64

    @property
    def side(self) -> int:
        return self.size // CELL


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1)
        self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, grid: Tensor) -> Tensor:
        return self.conv2(self.conv1(grid).relu_()).add_(self.downsample(grid)).relu_()


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        self.pixel_mean = nn.Buffer(255 * torch.tensor(IMAGENET_MEAN))
        self.pixel_std = nn.Buffer(255 * torch.tensor(IMAGENET_STD))
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3)
        self.stages = nn.ModuleDict()
        for stage, count in enumerate(config.blocks, 1):
            blocks = [Block(64 * stage if block else 64, 64 * stage) for block in range(count)]
            self.stages[f"layer{stage}"] = nn.Sequential(*blocks)
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    @classmethod
    def from_resnet(cls, weights: Mapping[str, Tensor], stages: int, size: int) -> "Backbone":
        """From the state dict of timm's or torchvision's ResNet-18 or -34."""
        blocks = [
            sum(key.startswith(f"layer{stage}.") and key.endswith(".conv1.weight") for key in weights)
            for stage in range(1, stages + 1)
        ]
        backbone = cls(BackboneConfig(size=size, blocks=tuple(blocks)))
        for path, conv in backbone.named_modules():
            if isinstance(conv, nn.Conv2d):
                name = path.removeprefix("stages.")
                if f"{name}.weight" not in weights or weights[f"{name}.weight"].shape != conv.weight.shape:
                    raise SettingsError(f"features.backbone.weights is not a ResNet-18 or -34: {name} does not fit.")
                norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
                gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + BATCH_NORM_EPSILON).sqrt()
                folded = {
                    "weight": weights[f"{name}.weight"] * gain[:, None, None, None],
                    "bias": weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"],
                }
                conv.load_state_dict(folded)
        return backbone

    def resize(self, frames: UInt8[Tensor, "batch height width 3"]) -> Float[Tensor, "batch size size 3"]:
        if frames.shape[1:3] != (size := self.config.size, size):
            # In bytes, which the CPU shrinks several times as fast as floats.
            frames = F.interpolate(frames.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True).permute(
                0, 2, 3, 1
            )
        return frames.to(self.pixel_mean.device).float()

    def forward(self, pixels: Float[Tensor, "batch size size 3"]) -> Float[Tensor, "batch side side channels"]:
        grid = self.conv1(((pixels - self.pixel_mean) / self.pixel_std).permute(0, 3, 1, 2))
        grid = F.max_pool2d(grid, 3, 2, 1).relu_()
        for stage in self.stages.values():
            grid = stage(grid)
        # Before the second stage the grid is twice as fine; pooling keeps the store and the encoder one size.
        return (grid if len(self.stages) == 2 else F.avg_pool2d(grid, 2)).permute(0, 2, 3, 1)
