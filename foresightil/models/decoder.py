"""Draws a latent for people: what moves, over each camera's fixed background. No controller needs it."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int, UInt8
from torch import Tensor, nn

from foresightil.models.base import Config, Latent, Layout, Model
from foresightil.models.layers import ResidualMLP

PATCH_SIDE = 6
"""The pixels that one patch draws, each way."""
FIRST_RADIUS, REACH = 0.15, 0.5
"""Of a blob, and of the square that the blobs start in, where a picture reaches from -1 to 1."""
PEAK = 4.0
"""By how much a blob's centre outweighs the background at first, as a logit. More makes its edge harder."""
GAINS = (0.15,) * 2 + (0.05,) * 4 + (0.03,) * 4
"""Of the network on a blob's place, on its shape, and on its peak and colour. Objects move more than they change."""
STRETCH, TILE_GAIN = 3.0, 0.2

type Pictures = UInt8[Tensor, "batch cameras side side 3"]
type Pixels = Int[Tensor, "batch cameras pixels"]
"""Numbered row by row."""
type Colours = Float[Tensor, "batch cameras pixels 3"]


class DecoderConfig(Config):
    layout: Layout
    cameras: int
    side: int
    width: int
    blobs: int


class Blobs(nn.Module):
    """A network places coloured ellipses, which compete with the background for each pixel.

    Moving an object is then moving its blobs, which is learned in seconds, and from a few pixels of each picture.
    """

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.rest = nn.Parameter(torch.zeros(config.cameras, len(GAINS), config.blobs))
        self.rest.data[:, :2].uniform_(-REACH, REACH)
        self.network = ResidualMLP(config.layout.dim, self.rest.numel(), config.width, depth=2)
        self.gains = nn.Buffer(torch.tensor(GAINS)[:, None], persistent=False)
        centres = (2 * torch.arange(config.side) + 1) / config.side - 1
        y, x = torch.cartesian_prod(centres, centres).T
        self.terms = nn.Buffer(torch.stack([x * x, x * y, y * y, x, y, torch.ones_like(x)], dim=1), persistent=False)

    def forward(self, latent: Latent, pixels: Pixels, background: Colours) -> Colours:
        blobs = self.rest + self.gains * self.network(latent[:, 0]).unflatten(1, self.rest.shape)
        x, y, a, b, c, d, peak = blobs[:, :, :7].unbind(2)
        a, b, c, d = (each / FIRST_RADIUS for each in (1 + STRETCH * a, STRETCH * b, STRETCH * c, 1 + STRETCH * d))
        u, v = a * x + b * y, c * x + d * y
        # The logit peak - (a X + b Y - u)² - (c X + d Y - v)², multiplied out, so that one product gives every pixel's.
        squares = -a * a - c * c, -2 * (a * b + c * d), -b * b - d * d
        factors = [*squares, 2 * (a * u + c * v), 2 * (b * u + d * v), PEAK * (1 + peak) - u * u - v * v]
        with torch.autocast(latent.device.type, enabled=False):  # those terms nearly cancel
            shares = (F.pad(torch.stack(factors, dim=3), (0, 0, 1, 0)) @ self.terms[pixels].mT).softmax(2)
            mixed = F.pad(0.5 + blobs[:, :, 7:], (1, 0)) @ shares
        return mixed.mT + shares[:, :, 0, :, None] * background


class Tiles(nn.Module):
    """Each patch draws its own square, as a change to the background."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.grid = config.layout.grid
        self.places = nn.Parameter(torch.randn(config.layout.tokens, config.width // 4))
        self.network = ResidualMLP(config.layout.dim + config.width // 4, 3 * PATCH_SIDE**2, config.width, depth=1)

    def forward(self, latent: Latent, pixels: Pixels, background: Colours) -> Colours:
        patches = torch.cat([latent, self.places.expand(len(latent), -1, -1)], dim=2)
        tiles = self.network(patches.flatten(0, 1)).view(len(latent), *self.grid, PATCH_SIDE, PATCH_SIDE, 3)
        return background + TILE_GAIN * colours_at(tiles.transpose(3, 4).flatten(2, 5), pixels)


class Decoder(Model[DecoderConfig]):
    config_type = DecoderConfig

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        self.background = nn.Buffer(torch.zeros(config.cameras, config.side**2, 3))
        self.painter = Tiles(config) if config.layout.has_patches else Blobs(config)

    def forward(self, latent: Latent, pixels: Pixels) -> Colours:
        """From 0 to 1."""
        return self.painter(latent, pixels, colours_at(self.background[None], pixels))

    def draw(self, latent: Latent) -> Pictures:
        side = self.config.side
        pixels = torch.arange(side**2, device=latent.device).expand(1, self.config.cameras, -1)
        colours = torch.cat([self(one, pixels) for one in latent.split(1)])
        return (255 * colours).nan_to_num().round().clamp(0, 255).byte().unflatten(2, (side, side))


def colours_at(pictures: Colours, pixels: Pixels) -> Colours:
    return pictures.expand(len(pixels), -1, -1, -1).gather(2, pixels[..., None].expand(-1, -1, -1, 3))
