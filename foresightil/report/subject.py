"""The bundle that is reported on, with the recorded episodes as its models see them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from markupsafe import Markup
from torch import Tensor

from foresightil.bundle.parts import Bundle
from foresightil.control.controller import Controller
from foresightil.control.decider import Session
from foresightil.errors import TrainingError
from foresightil.models.base import Context, Latent
from foresightil.models.decoder import Decoder
from foresightil.models.layers import advanced
from foresightil.report.media import CAMERAS_SHOWN, joined, resized, still
from foresightil.seeds import derive_seed
from foresightil.store.catalog import Catalog, CatalogRow
from foresightil.store.episodes import EpisodeStore
from foresightil.store.latents import LatentFile
from foresightil.training.trajectories import Trajectories
from foresightil.training.view_table import Room

EXAMPLES = 20
WIDTH = 128
"""Of a picture on the page."""


@dataclass(frozen=True)
class Episode:
    row: CatalogRow
    data: Trajectories
    task: int
    goal: Tensor
    goal_embedding: Tensor

    def at(self, frames: Iterable[int]) -> Tensor:
        return torch.tensor(list(frames), device=self.data.device)

    @cached_property
    def transitions(self) -> Tensor:
        """Between encoded frames if there are any, since interpolated latents are easier to predict."""
        observed = self.data.transitions([self.row.id], observed=True)
        return observed if len(observed) else self.data.transitions([self.row.id])


@dataclass(frozen=True)
class Subject:
    bundle: Bundle
    decoder: Decoder | None
    """None for a robot without cameras."""
    catalog: Catalog
    latents: LatentFile
    store: Callable[[Sequence[CatalogRow]], EpisodeStore]
    """Gives one that has these episodes."""
    own_goals: bool
    room: Room

    @cached_property
    def controller(self) -> Controller:
        return Controller(self.bundle, "gated")

    @property
    def stride_seconds(self) -> float:
        return self.bundle.encoder.layout.stride / self.controller.spec.fps

    @property
    def action_names(self) -> Sequence[str]:
        return _names(self.controller.spec.action_names, "action", self.controller.spec.action_size)

    @property
    def state_names(self) -> Sequence[str]:
        return _names(self.controller.spec.state_names, "state", self.controller.spec.state_size)

    @cached_property
    def examples(self) -> list[Episode]:
        """Held-out demonstrations of every task in turn, or training ones if there are none."""
        tasks, turns = self.bundle.policy.config.tasks, Counter[str]()
        rows = [row for row in self.catalog.in_use if row.role == "expert" and row.task in tasks]

        def turn(row: CatalogRow) -> int:
            turns[row.task] += 1
            return turns[row.task]

        def usable(rows: list[CatalogRow]) -> list[Episode]:
            return list(islice((each for each in self.episodes(rows) if len(each.transitions)), EXAMPLES))

        held_out = sorted((row for row in rows if row.split == "held_out"), key=turn)[:EXAMPLES]
        turns.clear()
        if not (found := usable(held_out) or usable(rows)):
            raise TrainingError("The report needs a demonstration that is longer than timing.stride. Record one.")
        return sorted(found, key=lambda episode: turn(episode.row))

    def episodes(self, rows: Sequence[CatalogRow]) -> Iterator[Episode]:
        by_id, policy, value = {row.id: row for row in rows}, self.bundle.policy, self.bundle.lookahead.value
        room, tasks = replace(self.room, memory_bytes=self.room.memory_bytes / EXAMPLES), policy.config.tasks
        for each in self.latents.only(by_id):
            unshifted = replace(each, latents=each.latents[:, :1])
            data = Trajectories([each.use], [unshifted], self.bundle.encoder, room, len(each.latents))
            task = tasks.index(each.use.task) if each.use.task in tasks else 0
            goal = data.latent(data.last[:1]) if self.own_goals else policy.goals[task, None]
            embedding = value.embed(goal)[0] if self.own_goals else value.goals[task]
            yield Episode(by_id[each.use.id], data, task, goal[0], embedding)

    def name(self, episode: Episode) -> str:
        return episode.row.place + f" ({episode.row.task})" * (len(self.bundle.policy.config.tasks) > 1)

    def session(self, episode: Episode) -> Session:
        seed = derive_seed("report", episode.row.id)
        return self.controller.decider.session(seed, episode.task, episode.goal, episode.goal_embedding)

    def values(self, episode: Episode, latents: Latent) -> np.ndarray:
        return self.bundle.lookahead.value(latents, episode.goal_embedding).cpu().numpy()

    def unrolled(self, context: Context, actions: Tensor) -> Tensor:
        """(batch, strides + 1, tokens, dim): now, and after each stride of `actions`, with nothing more observed."""
        encoder, latents = self.bundle.encoder, [context[:, -1]]
        for part in actions.split(encoder.layout.stride, dim=1):
            latents.append(self.bundle.lookahead.world_model(context, encoder.actions.encode(latents[-1], part)).latent)
            context = advanced(context, latents[-1])
        return torch.stack(latents, dim=1)

    def states(self, latents: Tensor) -> np.ndarray:
        """In the robot's units."""
        encoder = self.bundle.encoder
        return (latents[..., 0, encoder.layout.visual :] * encoder.state.spread + encoder.state.mean).cpu().numpy()

    def decoded(self, latents: Latent) -> list[Markup]:
        """Empty without cameras."""
        return [self._picture(cameras) for cameras in self.decoder.draw(latents).cpu().numpy()] if self.decoder else []

    def observed(self, row: CatalogRow, frames: Iterable[int]) -> list[Markup]:
        """Likewise."""
        return [self._picture(seen.values()) for seen in self.store([row]).views(row, frames) if seen]

    def _picture(self, cameras: Iterable[np.ndarray]) -> Markup:
        sized = zip(cameras, self.controller.spec.cameras.values(), strict=True)
        return still(joined([resized(picture, WIDTH, size) for picture, size in islice(sized, CAMERAS_SHOWN)]))


def _names(given: Sequence[str] | None, kind: str, size: int) -> Sequence[str]:
    return given or [f"{kind} {number}" for number in range(size)]
