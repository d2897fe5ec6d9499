"""Transformers, for the latents that are a grid of patches."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Layout
from foresightil.models.device import half_precision
from foresightil.models.layers import Linear

HEAD_SIZE, EXPANSION, EPSILON = 64, 4, 1e-6
OCTAVES = 4


class Block(nn.Module):
    def __init__(self, width: int, members: int | None) -> None:
        super().__init__()
        self.head = math.gcd(width, HEAD_SIZE)
        self.attend, self.gather = Linear(width, 3 * width, members), Linear(width, width, members)
        self.inner, self.outer = Linear(width, EXPANSION * width, members), Linear(EXPANSION * width, width, members)

    def forward(self, hidden: Float[Tensor, "*members rows width"], tokens: int) -> Tensor:
        parts = self.attend(normalised(hidden)).view(-1, tokens, 3, hidden.shape[-1] // self.head, self.head)
        attended = F.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4))
        hidden = hidden + self.gather(attended.transpose(1, 2).reshape(hidden.shape))
        return hidden + self.outer(F.gelu(self.inner(normalised(hidden))))


class Transformer(nn.ModuleList):
    """Its normalisations have no weights of their own, since the layer that follows each can hold them."""

    def __init__(self, width: int, depth: int, members: int | None = None, half: torch.dtype = torch.bfloat16) -> None:
        super().__init__(Block(width, members) for _ in range(depth))
        self.half_type = half

    def forward(self, tokens: Float[Tensor, "*members batch tokens width"]) -> Tensor:
        hidden = tokens.flatten(-3, -2).float()  # in half precision, the sum of the blocks keeps its precision
        with half_precision(hidden.device, self.half_type):
            for block in self:
                hidden = block(hidden, tokens.shape[-2])
        return normalised(hidden).view(tokens.shape)


class Placed(nn.Module):
    """Each patch's values with its camera and its place, as a token."""

    def __init__(self, layout: Layout, inputs: int, width: int, members: int | None = None) -> None:
        super().__init__()
        cameras, side, _ = layout.grid
        centres = (torch.arange(side) + 0.5) / side
        camera, *place = torch.cartesian_prod(torch.arange(cameras).float(), centres, centres).T
        angles = math.pi * (torch.stack(place, dim=1)[..., None] * 2 ** torch.arange(OCTAVES)).flatten(1)
        self.places = nn.Buffer(torch.cat([angles.sin(), angles.cos(), torch.eye(cameras)[camera.long()]], dim=1))
        self.values, self.where = Linear(inputs, width, members), Linear(self.places.shape[1], width, members)

    def forward(self, rows: Float[Tensor, "*members rows inputs"]) -> Float[Tensor, "*members batch tokens width"]:
        where = self.where(self.places.expand(*rows.shape[:-2], -1, -1))
        return self.values(rows).unflatten(-2, (-1, len(self.places))) + where.unsqueeze(-3)


class PatchTransformer(nn.Module):
    """Outputs for every patch. Its rows are each sample's patches in turn."""

    def __init__(self, layout: Layout, inputs: int, outputs: int, width: int, depth: int, members: int) -> None:
        super().__init__()
        self.first, self.last = Placed(layout, inputs, width, members), Linear(width, outputs, members)
        self.blocks = Transformer(width, depth, members)

    def forward(self, rows: Float[Tensor, "members rows inputs"]) -> Float[Tensor, "members rows outputs"]:
        return self.last(self.blocks(self.first(rows)).flatten(1, 2)).float()


class Reader(nn.Module):
    """All of a sample's patches, summed up by a few learned tokens that attend to them."""

    def __init__(self, layout: Layout, inputs: int, outputs: int, width: int, depth: int, summaries: int = 1) -> None:
        super().__init__()
        self.inputs = inputs
        self.first, self.last = Placed(layout, inputs, width), Linear(width, outputs, None)
        self.queries = nn.Parameter(0.5 * torch.randn(summaries, width))
        self.blocks = Transformer(width, depth)

    def forward(self, patches: Float[Tensor, "batch tokens*inputs"]) -> Float[Tensor, "batch summaries*outputs"]:
        tokens = self.first(patches.reshape(-1, self.inputs)).float()
        read = self.blocks(torch.cat([self.queries + tokens.mean(1, keepdim=True), tokens], dim=1))
        return self.last(read[:, : len(self.queries)].flatten(0, 1)).view(len(patches), -1).float()


def normalised(hidden: Tensor) -> Tensor:
    return F.layer_norm(hidden, hidden.shape[-1:], eps=EPSILON)
