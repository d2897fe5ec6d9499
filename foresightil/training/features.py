"""Run the frozen backbone over an episode's frames and over shifted copies of them."""

from itertools import batched
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from jaxtyping import Float
from safetensors.torch import load_file
from torch import Tensor

from foresightil.errors import ForesightError
from foresightil.files import WEIGHTS
from foresightil.models.backbone import CELL, Backbone
from foresightil.seeds import derive_seed
from foresightil.settings import BackboneSettings
from foresightil.store.catalog import EpisodeUse
from foresightil.store.features import Features, FeatureStore
from foresightil.store.video import read_video

FRAMES_PER_BATCH = 4


def backbone_weights(settings: BackboneSettings) -> Path:
    if (folder := Path(settings.weights).expanduser()).is_dir():
        return folder / WEIGHTS
    try:
        return Path(hf_hub_download(settings.weights, WEIGHTS, revision=settings.revision))
    except Exception as error:  # the client raises its own errors and its HTTP library's
        raise ForesightError(
            f"Cannot fetch the backbone {settings.weights} (revision {settings.revision}) from the Hugging Face Hub: "
            f"{error}\nCheck the connection, or set features.backbone.weights to a folder with its {WEIGHTS}."
        ) from None


def load_backbone(settings: BackboneSettings) -> Backbone:
    with torch.random.fork_rng(devices=[]):  # features may be rebuilt in the middle of a training that must not notice
        return Backbone.from_resnet(load_file(backbone_weights(settings)), settings.stages, settings.size)


@torch.inference_mode()
def extract_features(backbone: Backbone, store: FeatureStore, episode: EpisodeUse) -> Features:
    spec, settings, config = store.manifest.spec, store.manifest.settings, backbone.config
    frames = store.frames(episode)
    shape = (len(frames), settings.views, len(spec.cameras))
    # Up to a cell either way: a shift by whole cells would only move the grid.
    shifts = np.random.default_rng(derive_seed("views", episode.id)).integers(1 - CELL, CELL, (*shape, 2))
    shifts[:, 0] = 0
    levels = torch.empty(*shape, config.side, config.side, config.channels, dtype=torch.uint8)
    scales = torch.empty(*shape, 1, 1, config.channels)
    for number, camera in enumerate(spec.cameras):
        done = 0
        for batch in batched(read_video(store.episodes.video(episode, camera), frames), FRAMES_PER_BATCH):
            rows = slice(done, done := done + len(batch))
            pixels = backbone.resize(torch.from_numpy(np.stack(batch)))
            views = shifted(pixels, torch.from_numpy(shifts[rows, :, number]).to(pixels.device))
            grids = backbone(views.flatten(0, 1)).unflatten(0, views.shape[:2])
            step = grids.amax((2, 3), keepdim=True).clamp(min=1e-6) / 255
            levels[rows, :, number], scales[rows, :, number] = (grids / step).round_().byte(), step
    return Features(frames, (2 * shifts / config.size).astype(np.float32), levels.numpy(), scales.numpy())


def shifted(pixels: Float[Tensor, "batch size size 3"], shifts: Tensor) -> Float[Tensor, "batch views size size 3"]:
    """Each frame moved right and down by each of its (x, y) shifts, with its edges repeated."""
    size, device = pixels.shape[1], pixels.device
    columns, rows = (torch.arange(size, device=device) - shifts[..., None]).clamp(0, size - 1).unbind(-2)
    frames = torch.arange(len(pixels), device=device)[:, None, None, None]
    return pixels[frames, rows[..., :, None], columns[..., None, :]]
