"""Train the world model on every kind of episode, and measure its errors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foresightil.models.base import Scores
from foresightil.models.layers import root_mean_square, spread
from foresightil.models.world_model import Prediction, Step, WorldModel, WorldModelConfig
from foresightil.progress import console
from foresightil.settings import WorldModelSettings
from foresightil.store.latents import is_rollout, recorded
from foresightil.training.loop import Trainer, pick
from foresightil.training.splits import Split, unseen
from foresightil.training.trajectories import Trajectories

SCALE_SAMPLES = 4096


def train_world_model(trainer: Trainer, data: Trajectories, split: Split, settings: WorldModelSettings) -> WorldModel:
    config = WorldModelConfig(layout=data.layout, members=settings.members, width=settings.width, depth=settings.depth)
    model, stride = WorldModel(config).to(trainer.device), data.layout.stride
    frames = data.transitions(recorded(split.train))
    # A second counts the same whether every frame of it was seen or one for each chunk.
    frames = frames.repeat_interleave(data.steps_to_next_seen(frames))
    if split.kept:
        _note_unusable(data)
    played = data.transitions([each for each in split.train if is_rollout(each)], observed=True)
    some = pick(data.require_transitions(recorded(split.train)), SCALE_SAMPLES)
    model.fit_change_scale(data.latent(some + stride) - data.latent(some))
    batch = settings.members * settings.batch

    def loss() -> Tensor:
        at = pick(frames, batch)
        if len(played):
            at = torch.where(torch.rand(batch, device=at.device) < settings.rollout_share, pick(played, batch), at)
        views = data.random_views(at)
        steps = []
        for ahead in range(settings.unroll):
            start, end = (torch.minimum(at + stride * count, data.last[at]) for count in (ahead, ahead + 1))
            steps.append(Step(data.chunk(start), data.latent(end, views), (end - start == stride) & data.seen[end]))
        return model.loss(data.context(at, views), steps)

    trainer.fit(split.label("world model"), model, loss, settings, len(frames) + len(played), split.kept)
    model.doubt_scale.copy_(spread(data.each(lambda at: model.doubt(predict(model, data, at)), some)))
    return model


def _note_unusable(data: Trajectories) -> None:
    sparse = [episode.id for episode in data.episodes if episode.seen and episode.frames > data.layout.stride]
    if count := len(sparse) - len(data.with_transitions(sparse)):
        console.print(
            f"  The world model learns nothing from {count} of the recordings: their observations are never one "
            f"stride of {data.layout.stride} steps apart. Record with a number of steps per decision that divides it."
        )


def predict(model: WorldModel, data: Trajectories, frames: Tensor) -> Prediction:
    return model(data.context(frames), data.chunk(frames))


def error(predicted: Tensor, data: Trajectories, frames: Tensor) -> Scores:
    return root_mean_square((predicted - data.latent(frames + data.layout.stride))[..., data.layout.scene])


def check_world_models(models: Sequence[tuple[WorldModel, Split]], data: Trajectories) -> dict[str, float]:
    """The mean error on unseen episodes, and its share of the error of predicting that nothing changes."""
    errors, changes = [], []
    for model, split in models:
        for frames in (
            data.parts(data.thinned(data.require_transitions(recorded(split.unseen)))) if split.unseen else ()
        ):
            errors.append(error(predict(model, data, frames).latent, data, frames))
            changes.append(error(data.latent(frames), data, frames))
    mean_error, mean_change = (float(torch.cat(each).mean()) for each in (errors, changes))
    return {
        "held_out_error": mean_error,
        "held_out_relative_error": mean_error / max(mean_change, 1e-9),
        "held_out_episodes": len(data.with_transitions(recorded(unseen([split for _, split in models])))),
    }
