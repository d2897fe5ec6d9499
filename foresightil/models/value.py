"""The goal value: minus the distance to a goal image, in an embedding trained by VIP with temporal straightening."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Config, Latent, Layout, Model, Scores
from foresightil.models.layers import ResidualMLP
from foresightil.models.transformer import Reader

EMBEDDING = 16
STRIDES_PER_UNIT = 4
"""Lets embeddings stay near unit size while distances count strides."""

type Embedding = Float[Tensor, "batch embedding"]


class ValueConfig(Config):
    layout: Layout
    width: int
    depth: int
    tasks: tuple[str, ...]


class Value(Model[ValueConfig]):
    config_type = ValueConfig

    def __init__(self, config: ValueConfig) -> None:
        super().__init__(config)
        sizes = config.layout.dim, EMBEDDING, config.width, config.depth
        self.network = Reader(config.layout, *sizes) if config.layout.has_patches else ResidualMLP(*sizes)
        self.goals = nn.Buffer(torch.zeros(len(config.tasks), EMBEDDING))
        self.scale = nn.Buffer(torch.ones(()))

    def embed(self, latent: Latent) -> Embedding:
        return self.network(latent.flatten(1))

    def forward(self, latent: Latent, goal: Embedding) -> Scores:
        """In units of its spread over the demonstrations."""
        return -distance(self.embed(latent), goal) / self.scale


def distance(embedding: Embedding, goal: Embedding) -> Scores:
    return STRIDES_PER_UNIT * ((embedding - goal).square().sum(-1) + 1e-8).sqrt()


def vip_loss(
    start: Embedding, now: Embedding, following: Embedding, goal: Embedding, strides_left: Scores, discount: float
) -> Tensor:
    """VIP with an absorbing goal. Without absorption nothing pins the goal's own distance, and the value collapses."""
    arrived, distance_now = strides_left == 0, distance(now, goal)
    backed_up = strides_left.clamp(max=1) + discount * distance(following, goal) * (strides_left > 1)
    residual = torch.where(arrived, 0, backed_up - distance_now)
    pull = (1 - discount) * (distance(start, goal) + arrived * distance_now).mean()
    return pull + residual.logsumexp(0) - math.log(len(residual))


def confusion_loss(now: Embedding, goal: Embedding, task: Tensor, is_ending: Tensor) -> Tensor:
    """How far another task's ending passes for nearer than one's own. Each row is held against the one before it.

    VIP never compares two tasks, and is content with a value that counts progress on any of them as progress on all.
    """
    counts = (task != task.roll(1)) & is_ending & is_ending.roll(1)
    return (F.softplus(distance(now, goal) - distance(now, goal.roll(1, 0))) * counts).mean()


def turning_loss(first: Embedding, second: Embedding, third: Embedding, moving: Scores) -> Tensor:
    """How sharply three consecutive embeddings bend: 0 when straight, 2 when reversing."""
    return ((1 - F.cosine_similarity(second - first, third - second)) * moving).mean()
