"""The policy: from a context, a goal and noise to an action chunk, by a flow, by diffusion or by VQ-BeT."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.aim import Aim
from foresightil.models.base import Chunk, Config, Context, Latent, Layout, Model
from foresightil.models.diffusion import Code, Step, denoised, denoising_loss, noises_needed, reverse_steps
from foresightil.models.layers import Linear, ResidualMLP, now_and_changes
from foresightil.models.transformer import Reader, Transformer
from foresightil.models.vqbet import CodeHeads, ContextReader
from foresightil.settings import PolicyKind, Sampler

TIME_FEATURES = 4
SUMMARIES = 4
"""Tokens in which a transformer sums up the scene, once for all the steps of its flow."""
DRAWS = 4
"""Of noise and time for each scene that a transformer reads in training, since the reading costs the most."""
CONDITION_GAIN = 2
"""The right action turns on small differences in the scene, and a larger input lets the network see them sooner."""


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
    kind: PolicyKind = "flow"
    sampler: Sampler = "ddim"
    sampler_steps: int = 10
    """No weight depends on this or on `sampler`."""
    codes: int = 16
    aims: bool = False


class ChunkMLP(ResidualMLP):
    def forward(self, *inputs: Float[Tensor, "batch size"]) -> Code:
        return super().forward(torch.cat(inputs, dim=1))


class ChunkTransformer(nn.Module):
    """A token for each step of the chunk, beside the scene's."""

    def __init__(self, layout: Layout, width: int, depth: int) -> None:
        super().__init__()
        self.actions, self.clock = Linear(layout.action, width, None), Linear(TIME_FEATURES, width, None)
        self.steps = nn.Parameter(0.5 * torch.randn(layout.chunk, width))
        self.blocks, self.last = Transformer(width, depth), Linear(width, layout.action, None)

    def forward(self, condition: Float[Tensor, "batch condition"], code: Code, clock: Tensor) -> Code:
        batch, scene = len(code), condition.unflatten(1, (SUMMARIES, -1))
        steps = self.actions(code.reshape(batch * len(self.steps), -1)).view(batch, *self.steps.shape) + self.steps
        tokens = torch.cat([scene, steps + (self.clock(clock) + scene[:, 0])[:, None]], dim=1)
        return self.last(self.blocks(tokens)[:, SUMMARIES:].flatten(0, 1)).view_as(code).float()


class Policy(Model[PolicyConfig]):
    """Flow, flow map and diffusion share one network: the flow map is a velocity at time 0 that arrives at time 1."""

    config_type = PolicyConfig

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__(config)
        layout, components = config.layout, config.components
        # How the robot moved. How the scene moved would let the policy copy its past in place of looking.
        self.moving = slice(layout.visual if layout.state else 0, None)
        self.aim = Aim(layout) if config.aims else None
        seen = self._seen(torch.zeros(1, layout.context, 1, layout.dim), torch.zeros(1, 1, layout.dim)).shape[1]
        width, depth, values = config.width, config.depth, layout.chunk * layout.action
        self.reader: nn.Module = nn.Identity()
        self.network: nn.Module
        if config.kind == "vqbet":
            self.reader, width = self._code_reader(seen)
            self.network = CodeHeads(width, config.codes, components)
        elif layout.has_patches:
            self.reader = Reader(layout, seen, width, width, depth, SUMMARIES)
            self.network = ChunkTransformer(layout, width, depth)
        else:
            self.network = ChunkMLP(seen + components + TIME_FEATURES, components, width, depth)
        self.goals = nn.Buffer(torch.zeros(len(config.tasks), layout.tokens, layout.dim))
        self.time_phases = nn.Buffer(math.pi * torch.tensor([[0.5, 1, 2, 2], [0, 0.5, 0.5, 0]]))
        self.to_code, self.to_chunk = nn.Buffer(torch.eye(values, components)), nn.Buffer(torch.eye(components, values))

    @property
    def noise_size(self) -> int:
        """The standard normal values behind one chunk. They are all that is random in it."""
        if isinstance(self.network, CodeHeads):
            return self.network.noise_size
        return self.config.components * (noises_needed(self._steps) if self.config.kind == "diffusion" else 1)

    def fit_components(self, chunks: Chunk) -> None:
        """A flow must cancel its noise in every value, which a network narrower than the chunk cannot do."""
        values, kept = chunks.flatten(1), self.config.components
        if kept < values.shape[1]:
            variances, directions = (part[..., -kept:] for part in torch.linalg.eigh((values.T @ values).cpu()))
            size = (variances.mean() / len(values)).sqrt().clamp(min=1e-3)
            self.to_code[:], self.to_chunk[:] = directions / size, directions.T * size

    def condition(self, context: Context, goal: Latent) -> Float[Tensor, "batch condition"]:
        return self.reader(self._seen(context, goal))

    def velocity(self, condition: Float[Tensor, "batch condition"], code: Code, time: Tensor | float) -> Code:
        clock = (time * self.time_phases[0] + self.time_phases[1]).sin().expand(len(code), -1)
        return self.network(condition, code, clock)

    def flow(self, condition: Float[Tensor, "batch condition"], noise: Code, steps: int) -> Code:
        for step in range(steps):
            noise = noise.add(self.velocity(condition, noise, step / steps), alpha=1 / steps)
        return noise

    def forward(self, context: Context, goal: Latent, noise: Float[Tensor, "batch noise"]) -> Chunk:
        condition = self.condition(context, goal)
        match self.config.kind:
            case "flow":
                code = self.flow(condition, noise, self.config.flow_steps)
            case "diffusion":
                code = denoised(partial(self.velocity, condition), noise, self._steps)
            case "vqbet":
                code = self.network(condition, noise)
        return (code @ self.to_chunk).view(len(code), self.config.layout.chunk, -1)

    def velocity_loss(self, condition: Float[Tensor, "batch condition"], chunk: Chunk) -> Tensor:
        """That of flow matching, or of diffusion."""
        with torch.autocast(chunk.device.type, enabled=False):
            code = chunk.flatten(1) @ self.to_code
        if self.config.layout.has_patches:
            condition, code = condition.repeat(DRAWS, 1), code.repeat(DRAWS, 1)
        if self.config.kind == "diffusion":
            return denoising_loss(partial(self.velocity, condition), code)
        noise, time = torch.randn_like(code), torch.rand(len(code), 1, device=code.device)
        return F.mse_loss(self.velocity(condition, noise.lerp(code, time), time), code - noise)

    @property
    def _steps(self) -> tuple[Step, ...]:
        return reverse_steps(self.config.sampler, self.config.sampler_steps)

    def _code_reader(self, seen: int) -> tuple[nn.Module, int]:
        """VQ-BeT's transformer, and the size of its summary."""
        layout, width, depth = self.config.layout, self.config.width, self.config.depth
        if layout.has_patches:
            return Reader(layout, seen, width // SUMMARIES, width, depth, SUMMARIES), width - width % SUMMARIES
        parts = [layout.dim, *[len(range(layout.dim)[self.moving])] * (layout.context - 1)]
        # Half as wide, since at one width a transformer's block costs six times an MLP's, for each token.
        return ContextReader([*parts, seen - sum(parts)], width // 2, depth), width // 2

    def _seen(self, context: Context, goal: Latent) -> Float[Tensor, "batch tokens*seen"]:
        seen = [now_and_changes(context, self.moving), *[goal] * self.config.goal_conditioned]
        if self.aim:
            seen.append(self.aim(context[:, -1], goal))
        return CONDITION_GAIN * torch.cat(seen, dim=2).flatten(1)
