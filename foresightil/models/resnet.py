"""The first stages of a pretrained ResNet, with batch normalisation folded into the convolutions."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.errors import SettingsError
from foresightil.models.backbone import Backbone, BackboneConfig, Grid, Pixels
from foresightil.settings import CELLS

BATCH_NORM_EPSILON = 1e-5


class ResNetConfig(BackboneConfig):
    blocks: tuple[int, ...]
    """Residual blocks in each stage that is run."""

    @property
    def cell(self) -> int:
        return CELLS["resnet"]

    @property
    def channels(self) -> int:
        return 128 if len(self.blocks) == 2 else 64


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1)
        self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, grid: Tensor) -> Tensor:
        return self.conv2(self.conv1(grid).relu_()).add_(self.downsample(grid)).relu_()


class ResNet(Backbone[ResNetConfig]):
    def __init__(self, config: ResNetConfig) -> None:
        super().__init__(config)
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3)
        self.stages = nn.ModuleDict()
        for stage, count in enumerate(config.blocks, 1):
            blocks = [Block(64 * stage if block else 64, 64 * stage) for block in range(count)]
            self.stages[f"layer{stage}"] = nn.Sequential(*blocks)
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    @classmethod
    def from_timm(cls, weights: Mapping[str, Tensor], stages: int, size: int) -> "ResNet":
        """From the state dict of timm's or torchvision's ResNet-18 or -34."""
        blocks = [
            sum(key.startswith(f"layer{stage}.") and key.endswith(".conv1.weight") for key in weights)
            for stage in range(1, stages + 1)
        ]
        backbone = cls(ResNetConfig(size=size, blocks=tuple(blocks)))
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

    def forward(self, pixels: Pixels) -> Grid:
        grid = self.conv1(self.standardised(pixels))
        grid = F.max_pool2d(grid, 3, 2, 1).relu_()
        for stage in self.stages.values():
            grid = stage(grid)
        # Before the second stage the grid is twice as fine; pooling keeps the store and the encoder one size.
        return (grid if len(self.stages) == 2 else F.avg_pool2d(grid, 2)).permute(0, 2, 3, 1)
