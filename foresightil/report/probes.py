"""What the world model predicts for actions that were not demonstrated.

Nothing says which way is sideways or what a gripper is, so both are read from the actions themselves.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from markupsafe import Markup
from torch import Tensor

from foresightil.models.layers import root_mean_square
from foresightil.models.limits import ActionLimits
from foresightil.report.charts import COLOURS, Line, over_time
from foresightil.report.predictions import Window
from foresightil.report.subject import Subject

STRIDES, EXAMPLES = 2, 2
SHIFT = 1.0
"""In spreads of a chunk's actions."""
KNOWN = ("observed start", "observed end", "redrawn start")
GRIPPER = re.compile("grip|finger|jaw", re.IGNORECASE)

type Actions = Float[Tensor, "steps action"]


@dataclass(frozen=True)
class Probe:
    title: str
    picture: Markup | None
    change: float
    """Of the scene, as a share of what the demonstration really did to it."""
    value: float
    """Its gain from the start."""


@dataclass(frozen=True)
class Probing:
    episode: str
    start: float
    seconds: float
    known: dict[str, Markup]
    """Pictures of what really happened, by title."""
    probes: list[Probe]
    chart: Markup
    """Of the actions that were tried or, without cameras, of the states that they lead to."""


def probings(subject: Subject) -> list[Probing]:
    return [_probing(subject, Window.liveliest(episode, STRIDES)) for episode in subject.examples[:EXAMPLES]]


def grippers(limits: ActionLimits, names: Sequence[str]) -> list[int]:
    """The actions that are named like one, or else those that only ever took two values."""
    named = [number for number, name in enumerate(names) if GRIPPER.search(name)]
    return named or limits.switches.nonzero()[:, 0].tolist()


def variants(actions: Actions, limits: ActionLimits, scale: Tensor, names: Sequence[str]) -> dict[str, Actions]:
    """Each within the limits that a controller keeps."""
    hands = grippers(limits, names)
    changed = {"first action held": actions[:1].expand_as(actions)}
    if arm := [number for number in range(len(names)) if number not in hands]:
        speeds = ~limits.targets & (limits.low < 0) & (limits.high > 0)
        speeds[hands] = False
        if speeds.any():
            changed["zero, in place of motion"] = actions[:1].where(~speeds, 0).expand_as(actions)
        travel = torch.where(limits.targets, actions[-1] - actions[0], actions.mean(0)) / scale
        aside = SHIFT * scale * _square_to(travel, arm)
        changed |= {"shifted to one side": actions + aside, "shifted to the other": actions - aside}
    for end, values in {"lowest": limits.low, "highest": limits.high}.items() if hands else ():
        changed[f"gripper at its {end}"] = moved = actions.clone()
        moved[:, hands] = values[hands]
    safe = {title: limits.slowed(limits.in_range(each), actions[0], first=False) for title, each in changed.items()}
    return {"as demonstrated": actions} | safe


def _square_to(travel: Tensor, columns: Sequence[int]) -> Tensor:
    """A unit vector in the plane of the two `columns` that move most. If there is only one, along that."""
    first, *others = sorted(columns, key=lambda column: -abs(travel[column]))
    aside = torch.zeros_like(travel)
    if others and travel[first]:
        aside[first], aside[others[0]] = -travel[others[0]], travel[first]
    else:
        aside[first] = 1
    return aside / aside.norm()


def _probing(subject: Subject, window: Window) -> Probing:
    episode, encoder, fps = window.episode, subject.bundle.encoder, subject.controller.spec.fps
    demonstrated = encoder.actions.rotations.continuous(window.actions[0])
    tried = variants(demonstrated, encoder.limits, encoder.actions.scale, subject.action_names)
    actions = encoder.actions.rotations.unit(torch.stack([*tried.values()]))
    paths, ends = window.predicted(subject, actions), window.frames[0, [0, -1]]
    start, real = episode.data.latent(ends).split(1)
    changes = root_mean_square((torch.cat([real, paths[:, -1]]) - start)[..., encoder.layout.scene])
    shares = (changes[1:] / changes[0].clamp(min=1e-6)).tolist()
    gains = (subject.values(episode, paths[:, -1]) - subject.values(episode, start)).tolist()
    pictures: Sequence[Markup | None] = subject.decoded(paths[:, -1]) or [None] * len(tried)
    if subject.decoder:
        tick, shown, names = 1 / fps, actions.cpu().numpy(), subject.action_names
    else:
        tick, shown, names = subject.stride_seconds, subject.states(paths), subject.state_names
    return Probing(
        subject.name(episode),
        int(ends[0]) / fps,
        window.steps / fps,
        dict(zip(KNOWN, subject.observed(episode.row, ends.tolist()) + subject.decoded(start), strict=False)),
        list(map(Probe, tried, pictures, shares, gains, strict=True)),
        over_time([Line(tick, *each) for each in zip(shown, COLOURS, tried, strict=False)], names),
    )
