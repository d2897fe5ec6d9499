"""VQ-BeT (Lee et al., 2024): a transformer picks a primary and a secondary code, and adds an offset to their chunk."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from foresightil.models.layers import Linear, ResidualMLP
from foresightil.models.transformer import Transformer

CODEBOOKS = 2

type Summary = Float[Tensor, "batch width"]
type Codes = Int[Tensor, "batch 2"]
"""The primary code, and the secondary one, which quantises what the primary leaves."""


class ContextReader(nn.Module):
    """A token for each part of the context and for the goal. The first, the newest latent's, sums them up."""

    def __init__(self, parts: Sequence[int], width: int, depth: int) -> None:
        super().__init__()
        self.parts = [size for size in parts if size]
        # Each has a layer of its own, whose bias tells the transformer which part it is.
        self.first = nn.ModuleList(Linear(size, width, None) for size in self.parts)
        self.blocks = Transformer(width, depth)

    def forward(self, seen: Float[Tensor, "batch seen"]) -> Summary:
        tokens = [layer(part) for layer, part in zip(self.first, seen.split(self.parts, dim=1), strict=True)]
        return self.blocks(torch.stack(tokens, dim=1))[:, 0]


class CodeHeads(nn.Module):
    def __init__(self, width: int, codes: int, values: int) -> None:
        super().__init__()
        self.codes = codes
        self.primary, self.secondary = Linear(width, codes, None), ResidualMLP(width + codes, codes, width, 1)
        self.offset = ResidualMLP(width + values, values, width, 1)
        self.centres = nn.Buffer(torch.zeros(codes, codes, values))
        """What the quantiser decodes each pair of codes to. Deciding needs no more of it."""

    @property
    def noise_size(self) -> int:
        return CODEBOOKS * self.codes

    def forward(self, summary: Summary, noise: Float[Tensor, "batch 2*codes"]) -> Float[Tensor, "batch values"]:
        first, second = gumbel(noise).chunk(CODEBOOKS, dim=1)
        primary = (self.primary(summary) + first).argmax(1)
        secondary = (self.secondary_logits(summary, primary) + second).argmax(1)
        return self.chunk(summary, primary, secondary)

    def secondary_logits(self, summary: Summary, primary: Int[Tensor, " batch"]) -> Float[Tensor, "batch codes"]:
        chosen = primary[:, None] == torch.arange(self.codes, device=primary.device)
        return self.secondary(torch.cat([summary, self.codes**0.5 * chosen], dim=1))

    def chunk(
        self, summary: Summary, primary: Int[Tensor, " batch"], secondary: Int[Tensor, " batch"]
    ) -> Float[Tensor, "batch values"]:
        centre = self.centres[primary, secondary]
        return centre + self.offset(torch.cat([summary, centre], dim=1))


def gumbel(noise: Tensor) -> Tensor:
    """Standard normal values as standard Gumbel ones, with which the largest logit is a draw from their softmax.

    Less noise favours the likelier codes, and none picks the likeliest.
    """
    above = 0.5 * torch.erfc(noise / math.sqrt(2))  # the upper tail decides, and 1 minus the lower would round it away
    return -torch.log(-torch.log1p(-above))
