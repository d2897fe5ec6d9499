"""One search, opened up."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from markupsafe import Markup
from matplotlib.figure import Figure
from torch import Tensor

from foresightil.control.graphs import Graphs
from foresightil.control.planner import Search, plan, search
from foresightil.models.fusion import members
from foresightil.report.charts import BLUE, COLOURS, GREY, PLAN, Line, drawn, most_varied, over_time
from foresightil.report.subject import Episode, Subject
from foresightil.spec import Mode

CANDIDATES, STRIDES = 32, 7
"""The most that are shown."""


@dataclass(frozen=True)
class Candidate:
    place: int
    """The winner's is 1."""
    is_proposal: bool
    specialist: str | None
    value: float
    penalty: float
    rank: float
    outcome: Markup | None
    actions: Markup


@dataclass(frozen=True)
class Opened:
    episode: str
    start: float
    seconds: list[float]
    observed: list[Markup]
    goal: list[Markup]
    paths: dict[str, list[Markup]]
    """What was imagined for the winner and for the proposal."""
    searched: int
    candidates: list[Candidate]
    lead: float
    """Of the winner over the proposal."""
    actions: Markup
    states: Markup | None
    """In place of pictures, for a robot without cameras."""


class _Watcher(Graphs):
    """A decider asks here before each search, which shows what it would search with."""

    found: Search | None = None

    def find(self, key: Hashable, function: Callable[..., Any], inputs: Sequence[Tensor]) -> None:
        if isinstance(function, partial) and function.func is plan:
            self.found = search(*function.args, *inputs)


def searched(subject: Subject, episode: Episode, step: int) -> Search:
    """The controller's own search, after it has seen the episode up to `step`."""
    decider, session, watcher = subject.controller.decider, subject.session(episode), _Watcher()
    for frame in range(0, step + 1, decider.executed):
        mode: Mode = "plan" if frame == step else "policy"
        replace(decider, mode=mode, graphs=watcher).choose(episode.data.latent(episode.at([frame])), [session])
    assert watcher.found
    return watcher.found


def open_decision(subject: Subject, episode: Episode, step: int) -> Opened:
    encoder, policy, fps = subject.bundle.encoder, subject.bundle.policy, subject.controller.spec.fps
    found, now, stride = (
        searched(subject, episode, step),
        episode.data.latent(episode.at([step])),
        encoder.layout.stride,
    )
    ranks, specialists = found.ranks[0].cpu().numpy(), len(members(policy))
    order, proposal = np.argsort(-ranks, kind="stable"), episode.task % specialists
    places = {*np.linspace(0, len(order) - 1, min(len(order), CANDIDATES)).round().astype(int).tolist()}
    shown = {int(order[place]): place + 1 for place in sorted({*places, order.tolist().index(proposal)})}

    latents = [now.expand(len(ranks), -1, -1), *(prediction.latent for prediction in found.predictions)]
    parts = [encoder.actions.decode(*each)[:, :stride] for each in zip(latents, found.chunks, strict=False)]
    paths, actions = torch.stack(latents, dim=1), torch.cat(parts, dim=1).cpu().numpy()
    strides = np.unique(np.linspace(1, len(found.chunks), STRIDES).round().astype(int)).tolist()
    marked = {"the policy's proposal": (proposal, BLUE), "the winner": (int(order[0]), PLAN)}

    def lines(values: np.ndarray, tick: float) -> list[Line]:
        faint = [Line(tick, values[number], GREY) for number in shown]
        return faint + [Line(tick, values[number], colour, label) for label, (number, colour) in marked.items()]

    def candidate(number: int, place: int) -> Candidate:
        return Candidate(
            place,
            number == proposal,
            policy.config.tasks[number % specialists] if specialists > 1 else None,
            float(found.values[0, number]),
            subject.controller.decider.planner.pessimism * float(found.doubts[0, number]),
            float(ranks[number]),
            next(iter(subject.decoded(paths[number, -1:])), None),
            drawn(partial(_sketch, actions, number), 1.3, 0.45, fitted=False),
        )

    return Opened(
        subject.name(episode),
        step / fps,
        [subject.stride_seconds * each for each in strides],
        subject.observed(episode.row, [step]),
        subject.observed(episode.row, [episode.row.frames - 1]) if subject.own_goals else [],
        {label: subject.decoded(paths[number, strides]) for label, (number, _) in reversed(marked.items())},
        len(ranks),
        [candidate(*each) for each in shown.items()],
        float(ranks.max() - ranks[proposal]),
        over_time(lines(actions, 1 / fps), subject.action_names),
        None
        if subject.decoder
        else over_time(lines(subject.states(paths), subject.stride_seconds), subject.state_names),
    )


def _sketch(actions: np.ndarray, number: int, figure: Figure) -> None:
    """One candidate's actions, each on the scale of all candidates'."""
    every = actions.reshape(-1, actions.shape[2])
    scaled = (actions[number] - every.min(0)) / np.ptp(every, axis=0).clip(1e-9)
    axes = figure.add_axes((0, 0, 1, 1), ylim=(-0.05, 1.05))
    axes.set_axis_off()
    for column, colour in zip(most_varied(every), COLOURS[2:] + COLOURS[:2], strict=False):
        axes.plot(scaled[:, column], colour, lw=1)
