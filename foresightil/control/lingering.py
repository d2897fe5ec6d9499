"""Where an episode has already been.

A policy that learned from people can hover on one spot for good, and to a pessimistic planner that looks safest.
So each visit to a place makes it cost more, until the way out is cheaper.
"""

import torch
from jaxtyping import Float
from torch import Tensor

MEMORY = 48
"""In decisions."""
RADIUS = 0.145
"""The root mean square difference at which two latents stop being one place."""
NOWHERE = 1e3

type Past = Float[Tensor, "*batch memory tokens dim"]


def no_past(like: Float[Tensor, "tokens dim"], kept: bool) -> Past:
    return like.new_full((MEMORY * kept, *like.shape), NOWHERE)


def visited(past: Past, latent: Float[Tensor, "tokens dim"]) -> Past:
    return torch.cat([past, latent[None]])[1:]


def lingering(latents: Float[Tensor, "batch places tokens dim"], past: Past) -> Float[Tensor, "batch places"]:
    """The share of the memory that was spent at each of these places."""
    places = latents.flatten(2)
    squares = torch.cdist(places, past.flatten(2)).square() / (places.shape[2] * RADIUS**2)
    return (-squares.clamp(max=30)).exp().mean(2)  # unclamped, denormal numbers would slow a CPU tenfold
