"""DINOv2's patch tokens (Oquab et al., 2023), with its normalisations' weights folded into the layers beside them."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.errors import SettingsError
from foresightil.models.backbone import Backbone, BackboneConfig, Grid, Pixels
from foresightil.models.transformer import Transformer
from foresightil.settings import CELLS

PATCH = CELLS["dinov2"]


class Dinov2Config(BackboneConfig):
    width: int
    depth: int

    @property
    def cell(self) -> int:
        return PATCH

    @property
    def channels(self) -> int:
        return self.width


class Dinov2(Backbone[Dinov2Config]):
    def __init__(self, config: Dinov2Config) -> None:
        super().__init__(config)
        width = config.width
        self.patches = nn.Conv2d(3, width, PATCH, PATCH)
        self.first, self.places = nn.Buffer(torch.zeros(1, 1, width)), nn.Buffer(torch.zeros(config.side**2, width))
        self.gain, self.offset = nn.Buffer(torch.ones(width)), nn.Buffer(torch.zeros(width))
        # It was trained in float16, which stays eight times nearer to float32 than bfloat16 does.
        self.blocks = Transformer(width, config.depth, half=torch.float16)
        self.requires_grad_(False)

    @classmethod
    def from_transformers(cls, weights: Mapping[str, Tensor], size: int) -> "Dinov2":
        """From the state dict of transformers' `Dinov2Model`."""
        try:
            if "embeddings.register_tokens" in weights:
                raise ValueError("it has registers")
            depth = sum(key.endswith(".norm1.weight") for key in weights)
            backbone = cls(Dinov2Config(size=size, width=len(weights["layernorm.weight"]), depth=depth))
            own = _folded({key: value.float() for key, value in weights.items()}, backbone.config)
            backbone.load_state_dict(backbone.state_dict() | own)
        except (KeyError, ValueError, RuntimeError) as error:
            fault = f"{error.args[0]} is missing" if isinstance(error, KeyError) else error
            raise SettingsError(
                f"features.backbone.weights is not a small, base or large DINOv2 in transformers' layout: {fault}."
            ) from None
        return backbone

    def forward(self, pixels: Pixels) -> Grid:
        patches = self.patches(self.standardised(pixels)).flatten(2).mT + self.places
        tokens = self.blocks(torch.cat([self.first.expand(len(pixels), -1, -1), patches], dim=1))[:, 1:]
        return (tokens * self.gain + self.offset).unflatten(1, (self.config.side, -1))


def _folded(weights: Mapping[str, Tensor], config: Dinov2Config) -> dict[str, Tensor]:
    places = weights["embeddings.position_embeddings"][0]
    grid = places[1:].T.unflatten(1, (math.isqrt(len(places)), -1))[None]
    own = {
        "patches.weight": weights["embeddings.patch_embeddings.projection.weight"],
        "patches.bias": weights["embeddings.patch_embeddings.projection.bias"],
        "first": weights["embeddings.cls_token"] + places[0],
        "places": F.interpolate(grid, config.side, mode="bicubic")[0].flatten(1).T,
        "gain": weights["layernorm.weight"],
        "offset": weights["layernorm.bias"],
    }
    attention = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    for number in range(config.depth):
        layer = f"encoder.layer.{number}"
        for name, parts, beside in (
            ("attend", attention, "norm1"),
            ("gather", ["attention.output.dense"], "layer_scale1"),
            ("inner", ["mlp.fc1"], "norm2"),
            ("outer", ["mlp.fc2"], "layer_scale2"),
        ):
            weight, bias = (torch.cat([weights[f"{layer}.{p}.{kind}"] for p in parts]) for kind in ("weight", "bias"))
            if beside.startswith("norm"):
                weight, bias = (
                    weight * weights[f"{layer}.{beside}.weight"],
                    bias + weight @ weights[f"{layer}.{beside}.bias"],
                )
            else:
                scale = weights[f"{layer}.{beside}.lambda1"]
                weight, bias = weight * scale[:, None], bias * scale
            own |= {f"blocks.{number}.{name}.weight": weight.T, f"blocks.{number}.{name}.bias": bias[None]}
    return own
