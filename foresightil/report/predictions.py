"""Open-loop predictions: the world model is given a demonstration's actions, and sees nothing after the start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from markupsafe import Markup
from matplotlib.axes import Axes
from torch import Tensor

from foresightil.models.layers import root_mean_square
from foresightil.report.charts import BLUE, GREY, INK, Line, chart, over_time
from foresightil.report.subject import Episode, Subject
from foresightil.training.loop import thinned

STRIDES, EXAMPLES, STARTS_EACH = 6, 2, 8


@dataclass(frozen=True)
class Window:
    """Some strides of an episode, from each of several starts."""

    episode: Episode
    frames: Tensor
    """(starts, strides + 1)"""

    @classmethod
    def every(cls, episode: Episode, strides: int, most: int) -> Self:
        """With fewer strides if the episode is too short."""
        starts, stride, last = episode.transitions, episode.data.layout.stride, episode.row.frames - 1
        strides = min(strides, (last - int(starts[0])) // stride)
        starts = thinned(starts[starts + strides * stride <= last], most)
        return cls(episode, starts[:, None] + stride * episode.at(range(strides + 1)))

    @classmethod
    def liveliest(cls, episode: Episode, strides: int) -> Self:
        """The one over which the scene changes most."""
        frames, data = cls.every(episode, strides, 100).frames, episode.data
        changes = root_mean_square((data.latent(frames[:, -1]) - data.latent(frames[:, 0]))[..., data.layout.scene])
        return cls(episode, frames[changes.argmax(), None])

    @property
    def actions(self) -> Tensor:
        return self.episode.data.actions[self.frames[:, :1] + self.episode.at(range(self.steps))]

    @property
    def steps(self) -> int:
        return int(self.frames[0, -1] - self.frames[0, 0])

    def predicted(self, subject: Subject, actions: Tensor | None = None) -> Tensor:
        """Under the demonstrated actions, or under several others from a single start."""
        actions = self.actions if actions is None else actions
        return subject.unrolled(self.episode.data.context(self.frames[:, 0]).expand(len(actions), -1, -1, -1), actions)


@dataclass(frozen=True)
class Prediction:
    episode: str
    start: float
    seconds: list[float]
    observed: list[Markup]
    predicted: list[Markup]
    redrawn: list[Markup]
    states: Markup | None
    """In place of pictures, for a robot without cameras."""


def predictions(subject: Subject) -> list[Prediction]:
    return [_prediction(subject, Window.liveliest(episode, STRIDES)) for episode in subject.examples[:EXAMPLES]]


def _prediction(subject: Subject, window: Window) -> Prediction:
    episode, frames = window.episode, window.frames[0]
    true, predicted = episode.data.latent(frames), window.predicted(subject)[0]
    seconds = subject.stride_seconds * np.arange(len(frames))
    lines = [
        Line(subject.stride_seconds, subject.states(true), INK, "observed"),
        Line(subject.stride_seconds, subject.states(predicted), BLUE, "predicted"),
    ]
    return Prediction(
        subject.name(episode),
        int(frames[0]) / subject.controller.spec.fps,
        seconds.tolist(),
        subject.observed(episode.row, frames.tolist()),
        subject.decoded(predicted),
        subject.decoded(true),
        None if subject.decoder else over_time(lines, subject.state_names),
    )


def drift_chart(subject: Subject) -> Markup:
    """How the error grows as far ahead as the planner looks, beside that of predicting no change."""
    horizon, scene = subject.controller.decider.planner.horizon, subject.bundle.encoder.layout.scene
    windows = [Window.every(episode, horizon, STARTS_EACH) for episode in subject.examples]
    errors = []
    for window in windows:
        true = window.episode.data.latent(window.frames)
        off = torch.stack([window.predicted(subject) - true, true[:, :1] - true])[..., scene]
        errors.append(root_mean_square(off.flatten(0, 2)).view(off.shape[:3]).mean(1).cpu().numpy())
    reach = max(each.shape[1] for each in errors)
    means = np.array([np.mean([each[:, at] for each in errors if at < each.shape[1]], 0) for at in range(reach)])

    def draw(axes: Axes) -> None:
        seconds = subject.stride_seconds * np.arange(reach)
        axes.plot(seconds, means[:, 1], "o-", color=GREY, label="predicting no change")
        axes.plot(seconds, means[:, 0], "o-", color=BLUE, label="the world model")
        axes.legend()

    return chart(draw, "seconds ahead", "error in the latent")
