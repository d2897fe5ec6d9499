"""Latent episodes laid end to end, and the windows that models draw from them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from foresightil.errors import TrainingError
from foresightil.models.base import Chunk, Context, Latent, Layout
from foresightil.models.encoder import Encoder
from foresightil.store.catalog import EpisodeUse
from foresightil.store.latents import LatentEpisode
from foresightil.training.loop import thinned
from foresightil.training.view_table import Room, ViewTable

PATCHES_AT_ONCE, PATCH_SAMPLES = 1 << 15, 4096


class Timeline:
    """Frame numbers over episodes laid end to end. Windows stop at an episode's edges by repeating them."""

    def __init__(self, episodes: Sequence[EpisodeUse], layout: Layout, device: torch.device) -> None:
        self.episodes, self.layout, self.device = list(episodes), layout, device
        self.tasks = tuple(sorted({e.task for e in episodes if e.role == "expert" and e.split == "train"}))
        lengths = torch.tensor([episode.frames for episode in episodes], device=device)
        self.episode = torch.repeat_interleave(lengths)
        self.last = (lengths.cumsum(0) - 1)[self.episode]
        self.first = self.last + 1 - lengths[self.episode]
        numbers = {task: number for number, task in enumerate(self.tasks)}
        self.task = torch.tensor([numbers.get(episode.task, -1) for episode in episodes], device=device)[self.episode]
        self._expert = torch.from_numpy(np.concatenate([episode.by_expert() for episode in episodes])).to(device)
        every = torch.arange(len(self.episode), device=device)
        turns = every[(every == self.last) | (self._expert != self._expert.roll(-1))]
        self.handover = turns[torch.searchsorted(turns, every)]
        """The last frame before control passes between the operator and a policy, or else the episode's last."""
        start, stop = torch.tensor([episode.moving or (0, 0) for episode in episodes], device=device)[self.episode].T
        self._moving = (every >= self.first + start) & (every < self.first + stop)

    def demonstrations(self, split: str | None = None) -> list[EpisodeUse]:
        """Expert episodes of the tasks that there is training data for."""
        tasks = set(self.tasks)
        return [e for e in self.episodes if e.role == "expert" and e.task in tasks and split in (None, e.split)]

    def experts(self, split: str | None = None) -> list[str]:
        return [episode.id for episode in self.demonstrations(split)]

    def frames(self, ids: Collection[str]) -> Tensor:
        wanted = set(ids)
        chosen = torch.tensor([episode.id in wanted for episode in self.episodes], device=self.device)
        return chosen[self.episode].nonzero()[:, 0]

    def by_expert(self, ids: Collection[str]) -> Tensor:
        frames = self.frames(ids)
        return frames[self._expert[frames]]

    def imitated(self, ids: Collection[str]) -> Tensor:
        """Without the idle frames at an episode's edges, from which a policy learns to wait for ever."""
        frames = self.by_expert(ids)
        return frames[self._moving[frames]] if self._moving[frames].any() else frames

    def ends_by_task(self, frames: Tensor) -> list[Tensor]:
        ends = self.last[frames].unique()
        return [ends[self.task[ends] == number] for number in range(len(self.tasks))]

    def ending_picker(self, ends_by_task: Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        """Gives each frame a random ending of its task."""
        ends, counts = torch.cat(list(ends_by_task)), torch.tensor([*map(len, ends_by_task)], device=self.device)
        firsts = counts.cumsum(0) - counts

        def any_end(frames: Tensor) -> Tensor:
            task = self.task[frames]
            return ends[firsts[task] + torch.randint_like(frames, 1 << 31) % counts[task]]

        return any_end

    def behind(self, frames: Tensor) -> Tensor:
        """(batch, context) the frames of each context, oldest first."""
        ages = torch.arange(self.layout.context - 1, -1, -1, device=self.device)
        return torch.maximum(frames[:, None] - self.layout.stride * ages, self.first[frames, None])

    def ahead(self, frames: Tensor, until: Tensor | None = None) -> Tensor:
        """(batch, chunk) the frames of each chunk, which stops at `until` or at the episode's end."""
        steps = torch.arange(self.layout.chunk, device=self.device)
        return torch.minimum(frames[:, None] + steps, (self.last if until is None else until)[frames, None])


class Trajectories(Timeline):
    def __init__(
        self,
        uses: Sequence[EpisodeUse],
        episodes: Iterable[LatentEpisode],
        encoder: Encoder,
        room: Room,
        rows: int | None = None,
    ) -> None:
        """The first of `episodes` has every view. They have `rows` latents in all, if not one for each frame."""
        super().__init__(uses, encoder.layout, encoder.device)
        self.codec = encoder.actions
        actions, observed = [], []
        self.given_goals: dict[str, Tensor] = {}

        def latents() -> Iterator[Tensor]:
            views = 0
            for episode in episodes:
                actions.append(episode.actions.copy())
                observed.append(episode.observed.copy())
                if episode.goal is not None:
                    self.given_goals[episode.use.id] = torch.from_numpy(episode.goal).to(self.device)
                views = views or episode.latents.shape[1]
                # A rollout has only the unshifted view.
                yield torch.from_numpy(episode.latents.repeat(views // episode.latents.shape[1], axis=1))

        self.latents = ViewTable(latents(), rows or len(self.episode), room, self.device)
        self.views = self.latents.views
        self.seen = torch.from_numpy(np.concatenate([use.was_seen() for use in uses])).to(self.device)
        self.actions, self.observed = (torch.from_numpy(np.concatenate(x)).to(self.device) for x in (actions, observed))
        self._rows: Tensor | None = None
        if self.layout.has_patches:
            self._rows, self.seen = self.observed.cumsum(0) - 1, self.seen & self.observed

    def imitated(self, ids: Collection[str]) -> Tensor:
        return self.with_latents(super().imitated(ids))

    def with_latents(self, frames: Tensor) -> Tensor:
        return frames if self._rows is None else frames[self.observed[frames]]

    def thinned(self, frames: Tensor) -> Tensor:
        return thinned(frames, PATCH_SAMPLES) if self.layout.has_patches else thinned(frames)

    def parts(self, frames: Tensor) -> Sequence[Tensor]:
        """Few enough in each that a transformer's activations fit in memory."""
        return frames.split(max(1, PATCHES_AT_ONCE // self.layout.tokens)) if self.layout.has_patches else [frames]

    def each(self, function: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
        return torch.cat([function(part) for part in self.parts(frames)])

    def random_views(self, frames: Tensor) -> Tensor:
        return torch.randint_like(frames, self.views)

    def latent(self, frames: Tensor, views: Tensor | int = 0) -> Latent:
        """A frame that has no patches gets those of the last one that has."""
        return self.latents[frames if self._rows is None else self._rows[frames], views].float()

    def goal_picture(self, frames: Tensor, views: Tensor | int = 0) -> Latent:
        """With the state of any other frame, since a goal may come as pictures alone."""
        latent, visual = self.latent(frames, views), self.layout.visual
        return torch.cat([latent[..., :visual], latent.roll(1, 0)[..., visual:]], dim=-1) if visual else latent

    def episode_goals(self, of_tasks: Latent, goal_per_episode: bool) -> Latent:
        """What each episode aimed at. Where goals are per episode and it was given none, that is its own ending."""
        ends = self.last.unique()
        goals = self.latent(ends) if goal_per_episode else of_tasks[self.task[ends]]
        return torch.stack([self.given_goals.get(e.id, goal) for e, goal in zip(self.episodes, goals, strict=True)])

    def context(self, frames: Tensor, views: Tensor | None = None) -> Context:
        return self.latent(self.behind(frames), 0 if views is None else views[:, None])

    def chunk(self, frames: Tensor, until: Tensor | None = None) -> Chunk:
        return self.codec.encode(self.latent(frames), self.actions[self.ahead(frames, until)])

    def transitions(self, ids: Collection[str], observed: bool = False) -> Tensor:
        """Frames with a whole stride after them; if `observed`, only those whose two ends were encoded.

        None starts, ends or has its context on a frame that no camera saw.
        """
        frames = self.frames(ids)
        frames = frames[frames + self.layout.stride <= self.last[frames]]
        frames = frames[self.seen[self.behind(frames)].all(1) & self.seen[frames + self.layout.stride]]
        return frames[self.observed[frames] & self.observed[frames + self.layout.stride]] if observed else frames

    def steps_to_next_seen(self, frames: Tensor) -> Tensor:
        """For the starts of transitions: 1, or a chunk's steps where only each chunk's first frame was seen."""
        seen = self.seen.nonzero()[:, 0]
        return seen[torch.searchsorted(seen, frames, right=True)] - frames

    def with_transitions(self, ids: Collection[str]) -> list[str]:
        """Those that were seen at both ends of a stride. The rest give a model of the dynamics nothing."""
        return [self.episodes[number].id for number in self.episode[self.transitions(ids)].unique().tolist()]

    def require_transitions(self, ids: Collection[str]) -> Tensor:
        """Observed transitions, or any if strides never end on an encoded frame."""
        # A controller's recordings may have few or none, which says nothing of the demonstrations.
        needed = max(1, len(set(ids) - {episode.id for episode in self.episodes if episode.seen}))
        for observed in (True, False):
            if len(frames := self.transitions(ids, observed)) >= needed:
                return frames
        raise TrainingError(
            f"The episodes are too short: most last no longer than one stride of {self.layout.stride} frames. "
            "Record longer ones, or lower timing.stride and timing.execute."
        )

    def with_noise(self, latents: Tensor, spread: float) -> Tensor:
        """One draw for each sample, added to the visual part of all its frames, so that motion stays as it was."""
        levels = 2 * spread * torch.rand(len(latents), 1, 1, device=self.device)  # some samples stay sharp
        noise = levels * torch.randn(len(latents), *latents.shape[-2:], device=self.device)
        noise[..., self.layout.visual :] = 0
        return latents + (noise if latents.dim() == noise.dim() else noise[:, None])
