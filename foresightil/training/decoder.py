"""Train the decoder on a sample of frames, and check how much of what moves it draws."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from foresightil.models.base import Latent, Layout
from foresightil.models.decoder import PATCH_SIDE, Decoder, DecoderConfig, Pictures, Pixels, colours_at
from foresightil.progress import track
from foresightil.seeds import derive_seed
from foresightil.settings import DecoderSettings
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore
from foresightil.store.latents import LatentEpisode, LatentFile
from foresightil.store.video import KEYFRAME_INTERVAL
from foresightil.training.loop import Trainer, pick, thinned

MAX_SIDE = 96
PIXELS = 192
"""Of each picture, that one step is judged on."""
POOL = 2048
"""The pixels of each picture that those are picked from."""
CELL = 3
"""Pixels within a cell or two of a change are near it."""
ON_A_CHANGE, EVERYWHERE = 1.5, 0.5
"""A pixel's further weights, beside that of being near a change."""
BACKGROUND_FRAMES, AT_ONCE = 200, 64


class Frames(NamedTuple):
    latents: Latent
    pictures: Pictures


def sample_frames(
    file: LatentFile, store: EpisodeStore, episodes: Sequence[EpisodeUse], count: int, layout: Layout
) -> Frames:
    """About `count`, spread over the episodes."""
    largest = max(max(size) for size in store.spec.cameras.values())
    side = PATCH_SIDE * layout.grid[1] if layout.has_patches else min(MAX_SIDE, largest)
    of_episode = partial(_of_episode, store, -(-count // len(episodes)), side)
    with ThreadPoolExecutor(threads := torch.get_num_threads()) as pool:
        found = pool.map(of_episode, file.only({episode.id for episode in episodes}), buffersize=2 * threads)
        return Frames(*map(torch.cat, zip(*track(found, "frames to draw", len(episodes)), strict=True)))


def _of_episode(store: EpisodeStore, count: int, side: int, episode: LatentEpisode) -> Frames:
    observed, rng = np.flatnonzero(episode.observed), np.random.default_rng(derive_seed("decoder", episode.use.id))
    # Keyframes first, since each takes one picture's decoding.
    chosen = np.sort(np.lexsort((rng.random(len(observed)), observed % KEYFRAME_INTERVAL))[:count])
    rows = observed[chosen] if len(episode.latents) == episode.use.frames else chosen
    pictures = [
        [Image.fromarray(picture).resize((side, side), Image.Resampling.BOX) for picture in seen.values()]
        for seen in store.views(episode.use, observed[chosen].tolist())
    ]
    return Frames(torch.from_numpy(episode.latents[rows, 0]), torch.from_numpy(np.array(pictures)))


def train_decoder(trainer: Trainer, frames: Frames, layout: Layout, settings: DecoderSettings) -> Decoder:
    count, cameras, side = frames.pictures.shape[:3]
    config = DecoderConfig(layout=layout, cameras=cameras, side=side, width=settings.width, blobs=settings.blobs)
    model, pictures = Decoder(config), frames.pictures.flatten(2, 3)
    model.background.copy_(thinned(pictures, BACKGROUND_FRAMES).median(0).values / 255)
    found = (_telling_pixels(part, model.background) for part in pictures.split(AT_ONCE))
    pools, colours = map(torch.cat, zip(*found, strict=True))
    latents, pools, colours = (each.to(trainer.device) for each in (frames.latents, pools, colours))
    rows, model = torch.arange(count, device=trainer.device), model.to(trainer.device)

    def loss() -> Tensor:
        at, first = pick(rows, settings.batch), int(torch.randint(POOL - PIXELS, ()))
        some = slice(first, first + PIXELS)
        return F.mse_loss(model(latents[at].float(), pools[at, :, some].long()), colours[at, :, some] / 255)

    trainer.fit("decoder", model, loss, settings, count)
    return model


def _telling_pixels(pictures: Tensor, background: Tensor) -> tuple[Pixels, Tensor]:
    """With their colours.

    Objects are small, and would count for nothing among pixels that are picked evenly.
    What lies just around them counts too, or they would be drawn too large.
    """
    side = math.isqrt(pictures.shape[2])
    change = (pictures / 255 - background).abs().sum(-1).view(-1, 1, side, side)
    cells = F.max_pool2d(F.max_pool2d(change, CELL, ceil_mode=True), 3, stride=1, padding=1)
    near = (F.interpolate(cells, (side, side)) + ON_A_CHANGE * change).flatten(1)
    weights = near + EVERYWHERE * near.mean(1, keepdim=True) + 1e-6
    pixels = torch.multinomial(weights, POOL, replacement=True).unflatten(0, pictures.shape[:2])
    return pixels.int(), colours_at(pictures, pixels)


def relative_error(model: Decoder, frames: Frames) -> float:
    """Its squared error, as a share of that of drawing only the background."""
    pictures = frames.pictures.to(model.device).flatten(2, 3) / 255
    drawn = model.draw(frames.latents.to(model.device).float()).flatten(2, 3) / 255
    return float((drawn - pictures).square().mean() / (model.background - pictures).square().mean().clamp(min=1e-9))
