"""A frozen, pretrained network that turns a square picture into a grid of features.

Both kinds are written out, because importing timm or transformers takes longer than a controller may take to start.
Tests hold them to those libraries.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from foresightil.models.base import Config

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

type Pixels = Float[Tensor, "batch size size 3"]
type Grid = Float[Tensor, "batch side side channels"]


class BackboneConfig(Config):
    size: int

    @property
    def cell(self) -> int:
        """Pixels per side of one cell of the grid."""
        raise NotImplementedError

    @property
    def channels(self) -> int:
        raise NotImplementedError

    @property
    def side(self) -> int:
        return self.size // self.cell


class Backbone[C: BackboneConfig](nn.Module):
    def __init__(self, config: C) -> None:
        super().__init__()
        self.config = config
        self.pixel_mean = nn.Buffer(255 * torch.tensor(IMAGENET_MEAN))
        self.pixel_std = nn.Buffer(255 * torch.tensor(IMAGENET_STD))

    def resize(self, frames: UInt8[Tensor, "batch height width 3"]) -> Pixels:
        if frames.shape[1:3] != (size := self.config.size, size):
            # In bytes, which the CPU shrinks several times as fast as floats.
            frames = F.interpolate(frames.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True).permute(
                0, 2, 3, 1
            )
        return frames.to(self.pixel_mean.device).float()

    def standardised(self, pixels: Pixels) -> Float[Tensor, "batch 3 size size"]:
        rows = (pixels.flatten(2) - along_rows(self.pixel_mean, pixels)).div_(along_rows(self.pixel_std, pixels))
        return rows.view(pixels.shape).permute(0, 3, 1, 2)


def along_rows(colour: Float[Tensor, "*batch 3"], pixels: Tensor) -> Float[Tensor, "*batch size*3"]:
    """Repeated for each pixel of a row. Arithmetic that runs over three values at a time is several times slower."""
    return colour.tile(pixels.shape[-2])
