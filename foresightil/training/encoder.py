"""Fit the encoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.errors import TrainingError
from foresightil.models.base import Layout
from foresightil.models.dinov2 import Dinov2Config
from foresightil.models.encoder import Encoder, EncoderConfig
from foresightil.models.layers import ResidualMLP, now_and_changes
from foresightil.progress import track
from foresightil.settings import EncoderSettings, Timing
from foresightil.store.catalog import EpisodeUse
from foresightil.store.features import FeatureStore
from foresightil.training.encoding import ROWS_PER_BATCH, grid_values, projected, row_batches
from foresightil.training.familiar import fit_familiar
from foresightil.training.features import load_backbone
from foresightil.training.loop import Trainer, pick, thinned
from foresightil.training.redrawing import Spots, Whole
from foresightil.training.trajectories import Timeline
from foresightil.training.view_table import ViewTable

FIRST_AGREEMENT, LAST_AGREEMENT = 0.25, 8.0
"""Weights over training. Pressed early, every keypoint settles on the one thing that is easiest to follow."""
STILL_SECONDS, STILL_FLOOR = 1.2, 0.01
"""The most time between a pair that is held still, and the change below which nothing is gained."""
HEAD_WIDTH = 128
PROJECTION_EPISODES, PROJECTION_FRAMES = 32, 16
STEADY_SAMPLES = 8192


def train_encoder(
    trainer: Trainer, store: FeatureStore, episodes: Sequence[EpisodeUse], timing: Timing, settings: EncoderSettings
) -> tuple[Encoder, dict[str, float]]:
    encoder = _new_encoder(store, timing, settings)
    timeline = Timeline(episodes, encoder.layout, torch.device("cpu"))
    steps = zip(*(store.episodes.steps(episode) for episode in episodes), strict=True)
    state, actions = (torch.from_numpy(np.concatenate(parts)) for parts in steps)
    state = _fit_robot(encoder, store, timeline, state, actions)
    if not encoder.heads:
        return encoder.to(trainer.device), {}

    # A warm start keeps the projections that its parents learned on.
    if not trainer.inherit_buffers("encoder", heads := nn.ModuleList([encoder.cameras])):
        _fit_projections(encoder, store, episodes)
    if encoder.layout.has_patches:
        trainer.keep("encoder", heads)
        return encoder.to(trainer.device), {}
    frames, grids, shifts = _load_grids(trainer, encoder, store, timeline, settings.steps * settings.batch)
    blind = F.pad(state[frames], (encoder.layout.visual, 0))[:, None]
    chunks = encoder.actions.encode(blind, actions[timeline.ahead(frames, timeline.handover)]).flatten(1)
    motion = now_and_changes(state[timeline.behind(frames)][:, :, None])[:, 0]
    encoder.to(trainer.device)
    samples = (each.to(trainer.device) for each in (shifts, motion, chunks))
    frames_per_row = len(timeline.episode) / len(frames)
    reach = max(1, round(store.manifest.spec.steps(STILL_SECONDS) / frames_per_row))
    return encoder, _fit_keypoints(trainer, encoder, settings, reach, grids, *samples)


def _fit_robot(encoder: Encoder, store: FeatureStore, timeline: Timeline, state: Tensor, actions: Tensor) -> Tensor:
    """All that follows from the recordings without training. Returns the normalised state."""
    shown = timeline.by_expert(timeline.experts())
    continues, some = shown < timeline.handover[shown], thinned(shown)
    encoder.state_rotations.fit(state[shown], continues)
    encoder.actions.rotations.fit(actions[shown], continues)
    state = encoder.state_rotations.continuous(state)
    encoder.limits.fit(state[shown], encoder.actions.rotations.continuous(actions[shown]), continues)
    fit_familiar(encoder, store.episodes, timeline, state)
    encoder.state.fit(state)
    encoder.actions.fit(encoder.state(state[some]), actions[timeline.ahead(some, timeline.handover)])
    return encoder.state(state)


def _fit_keypoints(
    trainer: Trainer,
    encoder: Encoder,
    settings: EncoderSettings,
    reach: int,
    grids: ViewTable,
    shifts: Tensor,
    motion: Tensor,
    chunks: Tensor,
) -> dict[str, float]:
    """Keypoints should tell what to do, redraw the scene, and stay put when the view shifts.

    With `stillness`, half of the pairs that should agree are up to `reach` rows apart.
    """
    layout, views = encoder.layout, grids.views
    rows = torch.arange(len(grids), device=trainer.device)
    some = pick(rows, 2048)
    # Both heads are given the state, which leaves the keypoints free for what only the camera knows.
    act = ResidualMLP(encoder.found + motion.shape[1], chunks.shape[1], HEAD_WIDTH, 2).to(trainer.device)
    sample, cells = grids[some, 0], encoder.heads[0].get_buffer("cells")
    sizes = encoder.found, layout.state
    redraw = (Spots(*sizes, sample, cells) if settings.redraw == "spots" else Whole(*sizes, sample)).to(trainer.device)

    def keypoints(row: Tensor, view: Tensor | int) -> Tensor:
        return encoder.visual(grids[row, view], shifts[row, view])

    def sampled(at: Tensor, view: int) -> Tensor:
        return torch.cat([keypoints(part, view) for part in at.split(ROWS_PER_BATCH)])

    def soon_after(row: Tensor) -> Tensor:
        return (row + torch.randint_like(row, 1, reach + 1)).clamp(max=len(rows) - 1)

    same = settings.batch // 2 if settings.stillness else settings.batch

    def loss() -> Tensor:
        row = pick(rows, settings.batch)
        view = torch.randint_like(row, views)
        row = torch.cat([row, row[:same], soon_after(row[same:])])
        view = torch.cat([view, (view + torch.randint_like(view, 1, views)) % views])
        places = keypoints(row, view)
        found = (places - places.mean(0)) / (places.var(0).mean() + 1e-8).sqrt()
        pressure = FIRST_AGREEMENT * (LAST_AGREEMENT / FIRST_AGREEMENT) ** trainer.progress
        apart = (found[: settings.batch] - found[settings.batch :]).square().mean(1)
        # A root gives up on the pairs in which something moved, and presses the others to no change at all.
        restless = (apart + STILL_FLOOR**2).sqrt().mean()
        return (
            F.smooth_l1_loss(act(torch.cat([found, motion[row]], dim=1)), chunks[row], beta=0.5)
            + redraw.loss(places, found, motion[row, : layout.state], grids[row, 0], trainer.progress)
            + pressure * (apart[:same].mean() + settings.stillness * restless)
        )

    trainer.fit("encoder", nn.ModuleList([encoder.cameras, act, redraw]), loss, settings, len(grids))
    plain, moved = sampled(some, 0), sampled(some, 1)
    if settings.stillness:
        many = thinned(rows, STEADY_SAMPLES)
        encoder.fit_steady_scale(sampled(many, 0), sampled((many + reach).clamp(max=len(rows) - 1), 0))
        if trainer.parent:
            encoder.keep_axes(plain, Encoder.load(trainer.parent, trainer.device).visual_scale)
    else:
        encoder.fit_visual_scale(plain)
    if encoder.contacts:
        later = sampled((some + 1).clamp(max=len(rows) - 1), 0)
        encoder.contacts.fit(plain, later, motion[some, : layout.state])
    return {"view_disagreement": float((F.mse_loss(plain, moved) / (plain.var(0).mean() + 1e-8)).sqrt())}


def _new_encoder(store: FeatureStore, timing: Timing, settings: EncoderSettings) -> Encoder:
    spec = store.manifest.spec
    backbone = load_backbone(store.manifest.settings.backbone) if spec.cameras else None
    execute, visual, grid = spec.steps(timing.execute), 2 * settings.keypoints * len(spec.cameras), (1, 1, 1)
    if backbone and isinstance(config := backbone.config, Dinov2Config):
        visual, grid = min(settings.channels, config.channels), (len(spec.cameras), config.side, config.side)
        # A stride must lead from one encoded frame to another.
        every = spec.steps(store.manifest.settings.every)
        execute = every * max(1, round(execute / every))
    contacts = settings.contacts and bool(visual) and grid == (1, 1, 1)
    steadied = settings.stillness and grid == (1, 1, 1)
    dropped = max(0, visual - settings.directions * len(spec.cameras)) if steadied else 0
    stride = execute * timing.decisions_per_stride
    layout = Layout(
        visual=(2 * visual if contacts else visual) - dropped,
        state=spec.state_size,
        action=spec.action_size,
        context=timing.context,
        chunk=max(stride, spec.steps(timing.chunk)),
        execute=execute,
        stride=stride,
        grid=grid,
    )
    sizes: dict[str, Any] = {"keypoints": settings.keypoints, "width": settings.width, "contacts": contacts}
    sizes["dropped"] = dropped
    encoder = Encoder(EncoderConfig(spec=spec, layout=layout, backbone=backbone.config if backbone else None, **sizes))
    if backbone:
        encoder.backbone = backbone
    return encoder


def _fit_projections(encoder: Encoder, store: FeatureStore, episodes: Sequence[EpisodeUse]) -> None:
    sample = []
    for episode in episodes[:PROJECTION_EPISODES]:  # in id order, which is a random one
        rows = np.linspace(0, len(store.frames(episode)) - 1, PROJECTION_FRAMES, dtype=int)
        sample.append(grid_values(store.get(episode, rows), slice(None))[:, 0].clone())
    for number, head in enumerate(encoder.heads):
        head.fit_projection(torch.cat([values[:, number] for values in sample]))


def _load_grids(
    trainer: Trainer, encoder: Encoder, store: FeatureStore, timeline: Timeline, most: int
) -> tuple[Tensor, ViewTable, Tensor]:
    """The expert's encoded frames: their numbers on the timeline, their projected features and their shifts."""
    usable = [np.flatnonzero(episode.by_expert()[store.frames(episode)]) for episode in timeline.episodes]
    if not (total := sum(map(len, usable))):
        raise TrainingError("The operator's corrections are too short to hold an encoded frame. Lower features.every.")
    # More than training can draw would only be loaded to be left unseen.
    kept = [rows[:: -(-total // most)] for rows in usable]
    frames, shifts = [], []

    def grids() -> Iterator[Tensor]:
        start = 0
        for episode, rows in track(list(zip(timeline.episodes, kept, strict=True)), "loading features"):
            features = store.get(episode)
            yield from (projected(encoder, features, rows[part]).half() for part in row_batches(len(rows)))
            frames.append(start + features.frames[rows])
            shifts.append(features.shifts[rows])
            start += episode.frames

    table = ViewTable(grids(), sum(map(len, kept)), trainer.room, trainer.device)
    return torch.from_numpy(np.concatenate(frames)), table, torch.from_numpy(np.concatenate(shifts))
