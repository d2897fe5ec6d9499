"""Run the frozen backbone over an episode's frames and over shifted and relit copies of them."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from jaxtyping import Float
from safetensors.torch import load_file
from torch import Tensor

from foresightil.errors import ForesightError
from foresightil.files import WEIGHTS, hash_file
from foresightil.models.backbone import Backbone, Pixels, along_rows
from foresightil.models.dinov2 import Dinov2
from foresightil.models.resnet import ResNet
from foresightil.seeds import derive_seed
from foresightil.settings import BackboneOrigin, BackboneSettings
from foresightil.store.catalog import EpisodeUse
from foresightil.store.features import Features, FeatureStore
from foresightil.store.video import read_video

FRAMES_PER_BATCH, PICTURES_PER_GPU_BATCH = 4, 96
TINT = 0.5
"""How far each colour's gain varies by itself, beside all together."""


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


def identify_backbone(settings: BackboneSettings) -> BackboneOrigin:
    file = backbone_weights(settings)
    if file.parent == Path(settings.weights).expanduser():
        return BackboneOrigin(weights=None, revision=None, sha256=hash_file(file))
    return BackboneOrigin(weights=settings.weights, revision=file.parent.name, sha256=hash_file(file))


def load_backbone(settings: BackboneSettings) -> Backbone:
    with torch.random.fork_rng(devices=[]):  # features may be rebuilt in the middle of a training that must not notice
        weights = load_file(backbone_weights(settings))
        if settings.kind == "dinov2":
            return Dinov2.from_transformers(weights, settings.size)
        return ResNet.from_timm(weights, settings.stages, settings.size)


def extract_features(backbone: Backbone, store: FeatureStore, episode: EpisodeUse) -> Iterator[Features]:
    """A few frames at a time, so that memory does not grow with an episode's length."""
    spec, frames = store.manifest.spec, store.frames(episode)
    shape = (len(frames), store.manifest.settings.views, len(spec.cameras), 2)
    # Up to a cell either way: a shift by whole cells would only move the grid.
    rng = np.random.default_rng(derive_seed("views", episode.id))
    shifts = rng.integers(1 - backbone.config.cell, backbone.config.cell, shape)
    lights = rng.uniform(-1, 1, (*shape[:3], 1)) + TINT * rng.uniform(-1, 1, (*shape[:3], 3))
    gains = np.exp(store.manifest.settings.relight * lights).astype(np.float32)
    shifts[:, 0], gains[:, 0] = 0, 1
    if isinstance(backbone, Dinov2):
        # Patches keep their view's shift and light, which must then last from a frame to those predicted from it.
        shifts[:], gains[:] = shifts[0], gains[0]
    size = FRAMES_PER_BATCH if backbone.pixel_mean.is_cpu else PICTURES_PER_GPU_BATCH // shape[1]
    videos = [read_video(store.episodes.video(episode, camera), frames) for camera in spec.cameras]
    done = 0
    for batches in zip(*(batched(video, size) for video in videos), strict=True):
        rows = slice(done, done := done + len(batches[0]))
        found = [_quantised(backbone, batch, shifts[rows, :, n], gains[rows, :, n]) for n, batch in enumerate(batches)]
        levels, scales = (np.stack(parts, axis=2) for parts in zip(*found, strict=True))
        yield Features(frames[rows], (2 * shifts[rows] / backbone.config.size).astype(np.float32), levels, scales)


@torch.inference_mode()
def _quantised(
    backbone: Backbone, pictures: Sequence[np.ndarray], shifts: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pixels = backbone.resize(torch.from_numpy(np.stack(pictures)))
    views = shifted(pixels, shifts)
    views.flatten(3).mul_(along_rows(views.new_tensor(gains), views)[:, :, None]).clamp_(max=255)
    grids = backbone(views.flatten(0, 1)).unflatten(0, views.shape[:2])
    kind, sizes = (torch.int8, grids.abs()) if isinstance(backbone, Dinov2) else (torch.uint8, grids)
    step = sizes.amax((2, 3), keepdim=True).clamp(min=1e-6) / torch.iinfo(kind).max
    return (grids / step).round_().to(kind).cpu().numpy(), step.cpu().numpy()


def shifted(pixels: Pixels, shifts: np.ndarray) -> Float[Tensor, "batch views size size 3"]:
    """Each frame moved right and down by each of its (x, y) shifts, with its edges repeated."""
    size, margin = pixels.shape[1], int(abs(shifts).max())
    padded = F.pad(pixels.permute(0, 3, 1, 2), [margin] * 4, mode="replicate").permute(0, 2, 3, 1)
    views = [
        frame[top : top + size, left : left + size]
        for frame, corners in zip(padded, (margin - shifts).tolist(), strict=True)
        for left, top in corners
    ]
    return torch.stack(views).unflatten(0, shifts.shape[:2])
