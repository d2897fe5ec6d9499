"""Train the goal value on demonstrations, and check that it rises toward their ends."""

import math
from collections.abc import Collection, Sequence
from functools import partial
from statistics import fmean

import torch
from torch import Tensor, nn

from foresightil.evaluation.statistics import rank_correlation
from foresightil.models.base import Latent
from foresightil.models.layers import spread
from foresightil.models.value import Embedding, Value, ValueConfig, confusion_loss, turning_loss, vip_loss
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


def discounted_wait(uniform: Tensor, discount: float) -> Tensor:
    """Geometric numbers of strides from 0, which give a discounted return's visits."""
    return ((1 - uniform).log() / math.log(discount)).long()


class GoalPairs:
    """Frames of demonstrations, with the goals that a value learns their distance to."""

    def __init__(self, data: Trajectories, ids: Collection[str], goal_per_episode: bool) -> None:
        self.data, self.own_goals, self.frames = data, goal_per_episode, data.with_latents(data.by_expert(ids))
        # A fold may hold none of a rare task's episodes; its goal is then all that the fold takes from them.
        own, everyone = (data.ends_by_task(each) for each in (self.frames, data.frames(data.experts("train"))))
        self.ends = [few if len(few) else all_ for few, all_ in zip(own, everyone, strict=True)]
        self._any_end = data.ending_picker(self.ends)

    def draw(self, settings: ValueSettings) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A start, a frame on the way, the goal, and the frame that is shown for the goal."""
        data, start = self.data, pick(self.frames, settings.batch)
        kind, share, wait = torch.rand(3, len(start), device=start.device)
        last = data.handover[start]
        goal = torch.where(kind < LAST_FRAME_GOALS, last, start + ((last - start) * share).long())
        now = torch.minimum(start + data.layout.stride * discounted_wait(wait, settings.discount), goal)
        swapped = (kind < SWAPPED_GOALS) & (last == data.last[start])
        return start, now, goal, goal if self.own_goals else torch.where(swapped, self._any_end(start), goal)

    def latents(self, *frames: Tensor) -> Latent:
        """End to end, as training sees them. The last of `frames` are the goals that are shown."""
        data, at, shown = self.data, torch.cat(frames), frames[-1]
        latents = data.latent(at, views := data.random_views(at))
        if self.own_goals:
            latents[-len(shown) :] = data.goal_picture(shown, views[-len(shown) :])
        return data.with_noise(latents, NOISE)

    def finish(self, model: Value) -> None:
        """Give a trained value its goals and its scale."""
        data = self.data
        model.goals = nn.Buffer(
            torch.stack([data.each(partial(_embedded, model, data), each).mean(0) for each in self.ends])
        )
        model.scale.copy_(spread(_values(model, data, pick(self.frames, SCALE_SAMPLES), self.own_goals)))


def train_value(
    trainer: Trainer, data: Trajectories, split: Split, settings: ValueSettings, goal_per_episode: bool
) -> Value:
    config = ValueConfig(layout=data.layout, width=settings.width, depth=settings.depth, tasks=data.tasks)
    model, stride = Value(config).to(trainer.device), data.layout.stride
    pairs = GoalPairs(data, split.train, goal_per_episode)

    def loss() -> Tensor:
        start, now, goal, shown = pairs.draw(settings)
        following, third = torch.minimum(now + stride, goal), torch.minimum(now + 2 * stride, goal)
        embedded = model.embed(pairs.latents(start, now, following, third, shown))
        at_start, at_now, at_following, at_third, at_goal = embedded.chunk(5)
        vip = vip_loss(at_start, at_now, at_following, at_goal, (goal - now) / stride, settings.discount)
        total = vip + settings.straightening * turning_loss(at_now, at_following, at_third, third > following)
        if len(pairs.ends) > 1 and not goal_per_episode:
            total = total + TELLING_APART * confusion_loss(at_now, at_goal, data.task[start], goal == data.last[start])
        return total

    trainer.fit(split.label("value"), model, loss, settings, len(pairs.frames), split.kept)
    pairs.finish(model)
    return model


def check_values(models: Sequence[tuple[Value, Split]], data: Trajectories, goal_per_episode: bool) -> dict[str, float]:
    """Averaged over unseen episodes: the value's rank correlation with time, and how straight their embeddings lie."""
    correlations, shapes = [], []
    for model, split in models:
        for frames in (data.frames([episode]) for episode in split.unseen):
            correlations.append(rank_correlation(_values(model, data, frames, goal_per_episode).cpu(), frames.cpu()))
            if len(strides := frames[:: data.layout.stride]) > 2:
                shapes.append(straightness(data.each(partial(_embedded, model, data), strides).cpu()))
    metrics = {"held_out_rank_correlation": fmean(correlations), "held_out_episodes": len(correlations)}
    names = ("held_out_turning", "held_out_first_component") if shapes else ()
    return metrics | dict(zip(names, map(fmean, zip(*shapes, strict=True)), strict=True))


def straightness(path: Embedding) -> tuple[float, float]:
    """Its turning loss, and the share of its variance that lies along its first principal component."""
    variances = torch.linalg.svdvals(path - path.mean(0)).square()
    turning = turning_loss(path[:-2], path[1:-1], path[2:], torch.ones(()))
    return float(turning), float(variances[0] / variances.sum().clamp(min=1e-12))


def _embedded(model: Value, data: Trajectories, frames: Tensor) -> Embedding:
    return model.embed(data.latent(frames))


def _values(model: Value, data: Trajectories, frames: Tensor, goal_per_episode: bool) -> Tensor:
    def value(at: Tensor) -> Tensor:
        goals = model.embed(data.latent(data.last[at])) if goal_per_episode else model.goals[data.task[at]]
        return model(data.latent(at), goals)

    return data.each(value, frames)
