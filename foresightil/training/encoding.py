"""From the features in the store to an episode's latents."""

import numpy as np
import torch
from torch import Tensor

from foresightil.models.encoder import Encoder
from foresightil.store.catalog import EpisodeUse
from foresightil.store.features import Features, FeatureStore
from foresightil.store.latents import LatentEpisode, interpolate, observed_frames

ROWS_PER_BATCH = 64


@torch.inference_mode()
def encode_episode(encoder: Encoder, store: FeatureStore, episode: EpisodeUse) -> LatentEpisode:
    (state, actions), frames = store.episodes.steps(episode), store.frames(episode)
    visual, observed = np.zeros((episode.frames, 1, 0), np.float32), np.ones(episode.frames, bool)
    if encoder.heads:
        observed, batches = observed_frames(frames), row_batches(len(frames))
        if encoder.layout.has_patches:
            # Read in turn, since a minute of them may take half a gigabyte.
            found = (_visual(encoder, store.get(episode, rows), slice(None)) for rows in batches)
            parts = (_latents(encoder, seen, state[frames[rows]]) for seen, rows in zip(found, batches, strict=True))
            return LatentEpisode(episode, torch.cat([part.half().cpu() for part in parts]).numpy(), actions, observed)
        features = store.get(episode)
        visual = interpolate(frames, torch.cat([_visual(encoder, features, rows) for rows in batches]).cpu().numpy())
    return LatentEpisode(episode, _latents(encoder, torch.from_numpy(visual), state).cpu().numpy(), actions, observed)


def _visual(encoder: Encoder, features: Features, rows: np.ndarray | slice) -> Tensor:
    shifts = torch.from_numpy(features.shifts[rows]).to(encoder.device)
    found = encoder.visual(projected(encoder, features, rows).flatten(0, 1), shifts.flatten(0, 1))
    return found.unflatten(0, shifts.shape[:2])


def _latents(encoder: Encoder, visual: Tensor, state: np.ndarray) -> Tensor:
    """`visual` has every view."""
    states = torch.from_numpy(state[:, None].repeat(visual.shape[1], axis=1))
    return encoder.latent(visual.to(encoder.device), states.to(encoder.device))


def row_batches(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // ROWS_PER_BATCH)) if count else []


def grid_values(features: Features, rows: np.ndarray | slice, device: torch.device | None = None) -> Tensor:
    levels, scales = (torch.as_tensor(each[rows], device=device) for each in (features.levels, features.scales))
    return levels.float().mul_(scales)


def projected(encoder: Encoder, features: Features, rows: np.ndarray | slice) -> Tensor:
    values = grid_values(features, rows, encoder.device)
    return torch.stack([head.project(values[:, :, number]) for number, head in enumerate(encoder.heads)], dim=2)
