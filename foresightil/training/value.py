"""Train the goal value on demonstrations, and check that it rises toward their ends."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from foresightil.evaluation.statistics import rank_correlation
from foresightil.models.layers import spread
from foresightil.models.value import Value, ValueConfig, confusion_loss, turning_loss, vip_loss
from foresightil.settings import ValueSettings
from foresightil.training.loop import Trainer, pick
from foresightil.training.splits import Split
from foresightil.training.trajectories import Trajectories

LAST_FRAME_GOALS = 0.8
SWAPPED_GOALS = 0.7
"""Share of all goals that are another episode's ending, so that the value ignores how endings differ."""
TELLING_APART = 1.0
NOISE = 0.02
SCALE_SAMPLES = 4096


def train_value(
    trainer: Trainer, data: Trajectories, split: Split, settings: ValueSettings, goal_per_episode: bool
) -> Value:
    config = ValueConfig(layout=data.layout, width=settings.width, depth=settings.depth, tasks=data.tasks)
    model, stride = Value(config).to(trainer.device), data.layout.stride
    frames = data.with_latents(data.by_expert(split.train))
    # A fold may hold none of a rare task's episodes; its goal is then all that the fold takes from them.
    everyone = data.ends_by_task(data.frames(data.experts("train")))
    ends = [own if len(own) else all_ for own, all_ in zip(data.ends_by_task(frames), everyone, strict=True)]

    any_end = data.ending_picker(ends)

    def loss() -> Tensor:
        start = pick(frames, settings.batch)
        kind, share, wait = torch.rand(3, len(start), device=start.device)
        last = data.handover[start]
        goal = torch.where(kind < LAST_FRAME_GOALS, last, start + ((last - start) * share).long())
        # A geometric number of strides after the start: VIP's discounted visits.
        now = torch.minimum(start + stride * ((1 - wait).log() / math.log(settings.discount)).long(), goal)
        following, third = torch.minimum(now + stride, goal), torch.minimum(now + 2 * stride, goal)
        swapped = (kind < SWAPPED_GOALS) & (last == data.last[start])
        shown = goal if goal_per_episode else torch.where(swapped, any_end(start), goal)
        at = torch.cat([start, now, following, third, shown])
        latents = data.latent(at, views := data.random_views(at))
        if goal_per_episode:
            latents[-len(shown) :] = data.goal_picture(shown, views[-len(shown) :])
        embedded = model.embed(data.with_noise(latents, NOISE))
        at_start, at_now, at_following, at_third, at_goal = embedded.chunk(5)
        vip = vip_loss(at_start, at_now, at_following, at_goal, (goal - now) / stride, settings.discount)
        total = vip + settings.straightening * turning_loss(at_now, at_following, at_third, third > following)
        if len(ends) > 1 and not goal_per_episode:
            total = total + TELLING_APART * confusion_loss(at_now, at_goal, data.task[start], goal == data.last[start])
        return total

    trainer.fit(split.label("value"), model, loss, settings, len(frames), split.kept)
    model.goals.copy_(torch.stack([data.each(lambda at: model.embed(data.latent(at)), each).mean(0) for each in ends]))
    model.scale.copy_(spread(_values(model, data, pick(frames, SCALE_SAMPLES), goal_per_episode)))
    return model


def check_values(models: Sequence[tuple[Value, Split]], data: Trajectories, goal_per_episode: bool) -> dict[str, float]:
    """The rank correlation between distance to the goal and time to go, averaged over unseen episodes."""
    correlations = []
    for model, split in models:
        for frames in (data.frames([episode]) for episode in split.unseen):
            correlations.append(rank_correlation(_values(model, data, frames, goal_per_episode).cpu(), frames.cpu()))
    return {"held_out_rank_correlation": sum(correlations) / len(correlations), "held_out_episodes": len(correlations)}


def _values(model: Value, data: Trajectories, frames: Tensor, goal_per_episode: bool) -> Tensor:
    def value(at: Tensor) -> Tensor:
        goals = model.embed(data.latent(data.last[at])) if goal_per_episode else model.goals[data.task[at]]
        return model(data.latent(at), goals)

    return data.each(value, frames)
