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

type Code = Float[Tensor, "batch components"]
"""A chunk's principal components, or the noise that they flow from."""


class PolicyConfig(Config):
    layout: Layout
    components: int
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
        layout, components = config.layout, config.components
        # How the robot moved. How the scene moved would let the policy copy its past in place of looking.
        self.moving = slice(layout.visual if layout.state else 0, None)
        condition = self.condition(torch.zeros(1, layout.context, 1, layout.dim), torch.zeros(1, 1, layout.dim))
        inputs, values = condition.shape[1] + components + TIME_FEATURES, layout.chunk * layout.action
        self.network = ResidualMLP(inputs, components, config.width, config.depth)
        self.goals = nn.Buffer(torch.zeros(len(config.tasks), 1, layout.dim))
        self.time_phases = nn.Buffer(math.pi * torch.tensor([[0.5, 1, 2, 2], [0, 0.5, 0.5, 0]]))
        self.to_code, self.to_chunk = nn.Buffer(torch.eye(values, components)), nn.Buffer(torch.eye(components, values))

    def fit_components(self, chunks: Chunk) -> None:
        """A flow must cancel its noise in every value, which a network narrower than the chunk cannot do."""
        values, kept = chunks.flatten(1), self.config.components
        if kept < values.shape[1]:
            variances, directions = (part[..., -kept:] for part in torch.linalg.eigh((values.T @ values).cpu()))
            size = (variances.mean() / len(values)).sqrt().clamp(min=1e-3)
            self.to_code[:], self.to_chunk[:] = directions / size, directions.T * size

    def condition(self, context: Context, goal: Latent) -> Float[Tensor, "batch condition"]:
        seen = now_and_changes(context, self.moving)
        parts = [seen, goal.flatten(1)] if self.config.goal_conditioned else [seen]
        return CONDITION_GAIN * torch.cat(parts, dim=1)

    def velocity(self, condition: Float[Tensor, "batch condition"], code: Code, time: Tensor | float) -> Code:
        clock = (time * self.time_phases[0] + self.time_phases[1]).sin().expand(len(code), -1)
        return self.network(torch.cat([condition, code, clock], dim=1))

    def flow(self, condition: Float[Tensor, "batch condition"], noise: Code, steps: int) -> Code:
        for step in range(steps):
            noise = noise.add(self.velocity(condition, noise, step / steps), alpha=1 / steps)
        return noise

    def forward(self, context: Context, goal: Latent, noise: Code) -> Chunk:
        code = self.flow(self.condition(context, goal), noise, self.config.flow_steps)
        return (code @ self.to_chunk).view(len(code), self.config.layout.chunk, -1)

    def flow_matching_loss(self, condition: Float[Tensor, "batch condition"], chunk: Chunk) -> Tensor:
        with torch.autocast(chunk.device.type, enabled=False):
            code = chunk.flatten(1) @ self.to_code
        noise, time = torch.randn_like(code), torch.rand(len(code), 1, device=code.device)
        return F.mse_loss(self.velocity(condition, noise.lerp(code, time), time), code - noise)
