"""The policy: a flow from noise to action chunks, and the flow map that crosses it in one step."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.base import Chunk, Config, Context, Latent, Layout, Model
from foresightil.models.layers import ResidualMLP, now_and_changes

TIME_FEATURES = 4
CONDITION_GAIN = 2
"""The right action turns on small differences in the scene, and a larger input lets the network see them sooner."""


class PolicyConfig(Config):
    layout: Layout
    width: int
    depth: int
    tasks: tuple[str, ...]
    goal_conditioned: bool
    temperature: float
    """The spread of the noise behind the policy's own proposal."""
    flow_steps: int


class Policy(Model[PolicyConfig]):
    """Teacher and flow map share this network: the flow map is a velocity at time 0 that arrives at time 1."""

    config_type = PolicyConfig

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__(config)
        layout = config.layout
        # How the robot moved. How the scene moved would let the policy copy its past in place of looking.
        self.moving = slice(layout.visual if layout.state else 0, None)
        chunk = layout.chunk * layout.action
        condition = self.condition(torch.zeros(1, layout.context, 1, layout.dim), torch.zeros(1, 1, layout.dim))
        self.network = ResidualMLP(condition.shape[1] + chunk + TIME_FEATURES, chunk, config.width, config.depth)
        self.goals = nn.Buffer(torch.zeros(len(config.tasks), 1, layout.dim))
        self.time_phases = nn.Buffer(math.pi * torch.tensor([[0.5, 1, 2, 2], [0, 0.5, 0.5, 0]]))

    def condition(self, context: Context, goal: Latent) -> Float[Tensor, "batch condition"]:
        seen = now_and_changes(context, self.moving)
        parts = [seen, goal.flatten(1)] if self.config.goal_conditioned else [seen]
        return CONDITION_GAIN * torch.cat(parts, dim=1)

    def velocity(self, condition: Float[Tensor, "batch condition"], chunk: Chunk, time: Tensor | float) -> Chunk:
        clock = (time * self.time_phases[0] + self.time_phases[1]).sin().expand(len(chunk), -1)
        return self.network(torch.cat([condition, chunk.flatten(1), clock], dim=1)).view_as(chunk)

    def flow(self, condition: Float[Tensor, "batch condition"], noise: Chunk, steps: int) -> Chunk:
        for step in range(steps):
            noise = noise.add(self.velocity(condition, noise, step / steps), alpha=1 / steps)
        return noise

    def forward(self, context: Context, goal: Latent, noise: Chunk) -> Chunk:
        return self.flow(self.condition(context, goal), noise, self.config.flow_steps)

    def flow_matching_loss(self, condition: Float[Tensor, "batch condition"], chunk: Chunk) -> Tensor:
        noise, time = torch.randn_like(chunk), torch.rand(len(chunk), 1, device=chunk.device)
        return F.mse_loss(self.velocity(condition, noise.lerp(chunk, time[..., None]), time), chunk - noise)
