"""What all models share: the sizes that they agree on, and how they are saved."""

import json
import math
from pathlib import Path
from typing import ClassVar, Self

import torch
from jaxtyping import Float
from pydantic import BaseModel, ConfigDict
from safetensors.torch import load, save
from torch import Tensor, nn

from foresightil.files import CONFIG, WEIGHTS, require_format, write_json

FORMAT = 1

type Latent = Float[Tensor, "batch tokens dim"]
type Context = Float[Tensor, "batch frames tokens dim"]
"""Latents one stride apart, oldest first."""
type Chunk = Float[Tensor, "batch steps action"]
"""Actions in the normalised form of `ActionCodec`."""
type Scores = Float[Tensor, " batch"]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Layout(Config):
    """Each token of a latent is its visual values, then the robot's state. Durations are in control steps."""

    visual: int
    state: int
    action: int
    context: int
    chunk: int
    execute: int
    stride: int
    grid: tuple[int, int, int] = (1, 1, 1)
    """Cameras, rows and columns of a latent of patches. Any other is one token."""

    @property
    def tokens(self) -> int:
        return math.prod(self.grid)

    @property
    def has_patches(self) -> bool:
        return self.tokens > 1

    @property
    def dim(self) -> int:
        return self.visual + self.state

    @property
    def situation(self) -> int:
        """The values, for each token, on which one step of the world depends."""
        return self.context * self.dim + self.stride * self.action

    @property
    def scene(self) -> slice:
        """Where the world beyond the robot shows: the visual values, or the state if there is no camera."""
        return slice(self.visual or self.state)


class Model[C: Config](nn.Module):
    """A network that is stored as JSON and safetensors, so that loading it runs no code from the files."""

    config_type: ClassVar[type[Config]]

    def __init__(self, config: C) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(iter(self.state_dict().values())).device

    def save(self, folder: Path) -> None:
        write_json(folder / CONFIG, {"format": FORMAT, **self.config.model_dump()})
        (folder / WEIGHTS).write_bytes(save({key: value.contiguous() for key, value in self.state_dict().items()}))

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        return cls.from_bytes((folder / CONFIG).read_bytes(), (folder / WEIGHTS).read_bytes(), device)

    @classmethod
    def from_bytes(cls, config: bytes, weights: bytes, device: torch.device) -> Self:
        values = json.loads(config)
        require_format(values.pop("format"), FORMAT, "Its model")
        with torch.random.fork_rng(devices=[]):  # initial weights are drawn, and the caller's stream is not ours
            model = cls(cls.config_type.model_validate(values))  # type: ignore[arg-type]
        model.load_state_dict(load(weights))
        return model.to(device).requires_grad_(False)
