"""Building blocks."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Chunk, Context, Latent

MIN_SPREAD, RIDGE = 1e-6, 1e-3


class Linear(nn.Module):
    """A linear layer or, given `members`, one for each member of an ensemble, run as one product."""

    def __init__(self, inputs: int, outputs: int, members: int | None) -> None:
        super().__init__()
        each = (members,) if members else ()
        self.weight = nn.Parameter((2 * torch.rand(*each, inputs, outputs) - 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(*each, 1, outputs))

    def forward(self, values: Float[Tensor, "*members batch inputs"]) -> Float[Tensor, "*members batch outputs"]:
        return (torch.addmm if values.dim() == 2 else torch.baddbmm)(self.bias, values, self.weight)


class ResidualMLP(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int, depth: int, members: int | None = None) -> None:
        super().__init__()
        self.width = (width,)
        self.first, self.last = Linear(inputs, width, members), Linear(width, outputs, members)
        self.inner = nn.ModuleList(Linear(width, width, members) for _ in range(depth))
        self.outer = nn.ModuleList(Linear(width, width, members) for _ in range(depth))

    def forward(self, values: Float[Tensor, "*members batch inputs"]) -> Float[Tensor, "*members batch outputs"]:
        # `forward` is called directly: at these sizes a module's call costs a tenth as much as its product.
        hidden = self.first.forward(values).float()  # under bfloat16, the sum of the blocks keeps its precision
        for inner, outer in zip(self.inner, self.outer, strict=True):
            hidden = hidden + outer.forward(F.silu(inner.forward(torch.layer_norm(hidden, self.width))))
        return self.last.forward(torch.layer_norm(hidden, self.width)).float()


class Normaliser(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))

    def fit(self, values: Float[Tensor, "batch size"]) -> None:
        self.mean.copy_(values.mean(0))
        self.spread.copy_(spread(values))

    def forward(self, values: Float[Tensor, "*batch size"]) -> Float[Tensor, "*batch size"]:
        return (values - self.mean) / self.spread


def spread(values: Float[Tensor, "batch *size"]) -> Float[Tensor, "*size"]:
    """Standard deviation, or 1 for what never changes, so that a joint that stood still cannot blow up."""
    deviation = (values - values.mean(0)).square().mean(0).sqrt()
    return torch.where(deviation > MIN_SPREAD * (1 + values[0].abs()), deviation, 1)


def least_squares(
    inputs: Float[Tensor, "batch inputs"], targets: Float[Tensor, "batch outputs"]
) -> tuple[Float[Tensor, "inputs outputs"], Float[Tensor, " outputs"]]:
    """Weights and an offset, by ridge regression on inputs of equal spread."""
    middle, spreads, mean = inputs.mean(0), spread(inputs), targets.mean(0)
    scaled = (inputs - middle) / spreads
    gram = scaled.T @ scaled / len(scaled) + RIDGE * torch.eye(scaled.shape[1])
    weights = torch.linalg.solve(gram, scaled.T @ (targets - mean) / len(scaled)) / spreads[:, None]
    return weights, mean - middle @ weights


def in_parts(function: Callable[..., Tensor], rows: int, *inputs: Tensor) -> Tensor:
    """So many rows at a time, so that no part's last digits depend on the other parts."""
    if len(inputs[0]) <= rows:
        return function(*inputs)
    return torch.cat([function(*part) for part in zip(*(each.split(rows) for each in inputs), strict=True)])


def root_mean_square(values: Float[Tensor, "batch *size"]) -> Float[Tensor, " batch"]:
    return values.flatten(1).square().mean(1).sqrt()


def now_and_changes(context: Context, changing: slice = slice(None)) -> Float[Tensor, "batch tokens size"]:
    """The newest latent, and how its `changing` values differ from each earlier one."""
    changes = context[:, -1:, :, changing] - context[:, :-1, :, changing]
    return torch.cat([context[:, -1], 2 * changes.transpose(1, 2).flatten(2)], dim=2)


def situation(context: Context, chunk: Chunk, stride: int) -> Float[Tensor, "batch*tokens size"]:
    """All that one step of the world depends on. Every token is told the actions."""
    actions = chunk[:, None, :stride].flatten(2).expand(-1, context.shape[2], -1)
    return torch.cat([now_and_changes(context), actions], dim=2).flatten(0, 1)


def advanced(context: Context, latent: Latent) -> Context:
    """The context one stride later."""
    return torch.cat([context[:, 1:], latent[:, None]], dim=1)
