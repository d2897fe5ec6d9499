"""Train the encoder's keypoints, and encode episodes with them."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.models.base import Layout
from foresightil.models.encoder import PRINCIPAL_CHANNELS, Encoder, EncoderConfig
from foresightil.models.layers import ResidualMLP, now_and_changes, spread
from foresightil.progress import track
from foresightil.settings import EncoderSettings, Timing
from foresightil.store.catalog import EpisodeUse
from foresightil.store.features import Features, FeatureStore
from foresightil.store.latents import LatentEpisode, interpolate
from foresightil.training.features import load_backbone
from foresightil.training.loop import Trainer, pick
from foresightil.training.trajectories import Timeline

ACTION_WEIGHT, RECONSTRUCTION_WEIGHT = 1.0, 0.5
AGREEMENT_WEIGHTS = 0.25, 8.0
"""At the first step and the last. Pressed early, every keypoint settles on the one thing that is easiest to follow."""
RECONSTRUCTED_CHANNELS = 8
HEAD_WIDTH = 128
PROJECTION_EPISODES, PROJECTION_FRAMES = 32, 16
MAX_GRID_BYTES = 1 << 30
"""Past this, the encoder trains on an even sample of each episode's frames."""
ROWS_PER_BATCH = 64


def train_encoder(
    trainer: Trainer, store: FeatureStore, episodes: Sequence[EpisodeUse], timing: Timing, settings: EncoderSettings
) -> tuple[Encoder, dict[str, float]]:
    encoder = _new_encoder(store, timing, settings)
    timeline = Timeline(episodes, encoder.layout, torch.device("cpu"))
    steps = zip(*(store.episodes.steps(episode.id) for episode in episodes), strict=True)
    state, actions = (torch.from_numpy(np.concatenate(parts)) for parts in steps)
    encoder.state.fit(state)
    state, every = encoder.state(state), torch.arange(len(state))
    encoder.actions.fit(state, actions[timeline.ahead(every)])
    if not encoder.heads:
        return encoder.to(trainer.device), {}

    _fit_projections(encoder, store, episodes)
    frames, grids, shifts = _load_grids(encoder, store, timeline)
    blind = F.pad(state, (encoder.layout.visual, 0))[:, None]
    chunks = encoder.actions.encode(blind[frames], actions[timeline.ahead(frames)]).flatten(1)
    motion = now_and_changes(state[timeline.behind(frames)][:, :, None])
    encoder.to(trainer.device)
    samples = (each.to(trainer.device) for each in (grids, shifts, motion, chunks))
    return encoder, _fit_keypoints(trainer, encoder, settings, *samples)


def _fit_keypoints(
    trainer: Trainer,
    encoder: Encoder,
    settings: EncoderSettings,
    grids: Tensor,
    shifts: Tensor,
    motion: Tensor,
    chunks: Tensor,
) -> dict[str, float]:
    """Keypoints should tell what to do, redraw the scene, and stay put when the view shifts."""
    layout, views = encoder.layout, grids.shape[1]
    rows = torch.arange(len(grids), device=grids.device)
    some = pick(rows, 2048)
    scenes = grids[some, 0, ..., :RECONSTRUCTED_CHANNELS].float().flatten(1)
    scene_mean, scene_spread = scenes.mean(0), spread((scenes - scenes.mean(0)).flatten())
    # Both heads are given the state, which leaves the keypoints free for what only the camera knows.
    act = ResidualMLP(layout.visual + motion.shape[1], chunks.shape[1], HEAD_WIDTH, 2).to(trainer.device)
    redraw = ResidualMLP(layout.visual + layout.state, len(scene_mean), HEAD_WIDTH, 1).to(trainer.device)

    def keypoints(row: Tensor, view: Tensor | int) -> Tensor:
        return encoder.keypoints(grids[row, view], shifts[row, view])

    agreement = iter(np.geomspace(*AGREEMENT_WEIGHTS, trainer.steps(settings, len(grids))).tolist())

    def loss() -> Tensor:
        row = pick(rows, settings.batch)
        view = torch.randint_like(row, views)
        row, view = row.repeat(2), torch.cat([view, (view + torch.randint_like(row, 1, views)) % views])
        found = keypoints(row, view)
        found = (found - found.mean(0)) / (found.var(0).mean() + 1e-8).sqrt()
        scene = (grids[row, 0, ..., :RECONSTRUCTED_CHANNELS].flatten(1) - scene_mean) / scene_spread
        return (
            ACTION_WEIGHT * F.smooth_l1_loss(act(torch.cat([found, motion[row]], dim=1)), chunks[row], beta=0.5)
            + RECONSTRUCTION_WEIGHT * F.mse_loss(redraw(torch.cat([found, motion[row, : layout.state]], dim=1)), scene)
            + next(agreement, 0) * F.mse_loss(found[: settings.batch], found[settings.batch :])
        )

    trainer.fit("encoder", nn.ModuleList([encoder.cameras, act, redraw]), loss, settings, len(grids))
    plain, moved = (torch.cat([keypoints(part, view) for part in some.split(ROWS_PER_BATCH)]) for view in (0, 1))
    encoder.fit_visual_scale(plain)
    return {"view_disagreement": float((F.mse_loss(plain, moved) / (plain.var(0).mean() + 1e-8)).sqrt())}


@torch.inference_mode()
def encode_episode(encoder: Encoder, store: FeatureStore, episode: EpisodeUse) -> LatentEpisode:
    state, actions = store.episodes.steps(episode.id)
    keypoints, observed = np.zeros((episode.frames, 1, 0), np.float32), np.ones(episode.frames, bool)
    if encoder.heads:
        features = store.get(episode.id)
        found = np.empty((*features.shifts.shape[:2], encoder.layout.visual), np.float32)
        for rows in _batches(len(found)):
            shifts = torch.from_numpy(features.shifts[rows]).to(encoder.device)
            points = encoder.keypoints(_projected(encoder, features, rows).flatten(0, 1), shifts.flatten(0, 1))
            found[rows] = points.unflatten(0, shifts.shape[:2]).cpu().numpy()
        keypoints, observed = interpolate(features.frames, found)
    parts = keypoints, state[:, None].repeat(keypoints.shape[1], axis=1)
    latents = encoder.latent(*(torch.from_numpy(part).to(encoder.device) for part in parts))
    return LatentEpisode(episode, latents.cpu().numpy(), actions, observed)


def _new_encoder(store: FeatureStore, timing: Timing, settings: EncoderSettings) -> Encoder:
    spec = store.manifest.spec
    execute = spec.steps(timing.execute)
    stride = execute * timing.decisions_per_stride
    layout = Layout(
        visual=2 * settings.keypoints * len(spec.cameras),
        state=spec.state_size,
        action=spec.action_size,
        context=timing.context,
        chunk=max(stride, spec.steps(timing.chunk)),
        execute=execute,
        stride=stride,
    )
    backbone = load_backbone(store.manifest.settings.backbone) if spec.cameras else None
    sizes = {"keypoints": settings.keypoints, "width": settings.width}
    encoder = Encoder(EncoderConfig(spec=spec, layout=layout, backbone=backbone.config if backbone else None, **sizes))
    if backbone:
        encoder.backbone = backbone
    return encoder


def _fit_projections(encoder: Encoder, store: FeatureStore, episodes: Sequence[EpisodeUse]) -> None:
    sample = []
    for episode in episodes[:PROJECTION_EPISODES]:  # in id order, which is a random one
        features = store.get(episode.id)
        sample.append(_values(features, np.linspace(0, len(features.frames) - 1, PROJECTION_FRAMES, dtype=int))[:, 0])
    for number, head in enumerate(encoder.heads):
        head.fit_projection(torch.cat([values[:, number] for values in sample]))


def _load_grids(encoder: Encoder, store: FeatureStore, timeline: Timeline) -> tuple[Tensor, Tensor, Tensor]:
    """The encoded frames' numbers on the timeline, their projected features and their shifts."""
    settings, side = store.manifest.settings, encoder.backbone.config.side
    shape = (settings.views, len(encoder.heads), side, side, PRINCIPAL_CHANNELS)
    counts = np.array([len(store.frames(episode)) for episode in timeline.episodes])
    counts = np.ceil(counts * min(1, MAX_GRID_BYTES / (2 * np.prod(shape) * counts.sum()))).astype(int)
    grids = torch.empty(counts.sum(), *shape, dtype=torch.float16)
    frames, shifts, start, done = [], [], 0, 0
    for episode, count in track(list(zip(timeline.episodes, counts, strict=True)), "loading features"):
        features = store.get(episode.id)
        kept = np.linspace(0, len(features.frames) - 1, count).round().astype(int)
        for rows in _batches(count):
            grids[done : (done := done + len(rows))] = _projected(encoder, features, kept[rows])
        frames.append(start + features.frames[kept])
        shifts.append(features.shifts[kept])
        start += episode.frames
    return torch.from_numpy(np.concatenate(frames)), grids, torch.from_numpy(np.concatenate(shifts))


def _batches(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // ROWS_PER_BATCH))


def _values(features: Features, rows: np.ndarray) -> Tensor:
    return torch.from_numpy(features.levels[rows]).float().mul_(torch.from_numpy(features.scales[rows]))


def _projected(encoder: Encoder, features: Features, rows: np.ndarray) -> Tensor:
    values = _values(features, rows).to(encoder.device)
    return torch.stack([head.project(values[:, :, number]) for number, head in enumerate(encoder.heads)], dim=2)
