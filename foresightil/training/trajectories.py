"""Latent episodes laid end to end, and the windows that models draw from them."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from foresightil.errors import TrainingError
from foresightil.models.base import Chunk, Context, Latent, Layout
from foresightil.models.encoder import Encoder
from foresightil.store.catalog import EpisodeUse
from foresightil.store.latents import LatentEpisode
from foresightil.training.loop import pick


class Timeline:
    """Frame numbers over episodes laid end to end. Windows stop at an episode's edges by repeating them."""

    def __init__(self, episodes: Sequence[EpisodeUse], layout: Layout, device: torch.device) -> None:
        self.episodes, self.layout, self.device = list(episodes), layout, device
        self.tasks = tuple(sorted({e.task for e in episodes if e.role == "expert" and e.split == "train"}))
        lengths = torch.tensor([episode.frames for episode in episodes], device=device)
        self.episode = torch.repeat_interleave(lengths)
        self.last = (lengths.cumsum(0) - 1)[self.episode]
        self.first = self.last + 1 - lengths[self.episode]
        numbers = [self.tasks.index(episode.task) if episode.task in self.tasks else -1 for episode in episodes]
        self.task = torch.tensor(numbers, device=device)[self.episode]

    def demonstrations(self, split: str | None = None) -> list[EpisodeUse]:
        """Expert episodes of the tasks that there is training data for."""
        return [e for e in self.episodes if e.role == "expert" and e.task in self.tasks and split in (None, e.split)]

    def experts(self, split: str | None = None) -> list[str]:
        return [episode.id for episode in self.demonstrations(split)]

    def frames(self, ids: Collection[str]) -> Tensor:
        wanted = set(ids)
        chosen = torch.tensor([episode.id in wanted for episode in self.episodes], device=self.device)
        return chosen[self.episode].nonzero()[:, 0]

    def ends_by_task(self, frames: Tensor) -> list[Tensor]:
        ends = self.last[frames].unique()
        return [ends[self.task[ends] == number] for number in range(len(self.tasks))]

    def any_end(self, ends_by_task: Sequence[Tensor], frames: Tensor) -> Tensor:
        """For each frame, a random ending of its task."""
        choices = torch.stack([pick(ends, len(frames)) for ends in ends_by_task], dim=1)
        return choices.gather(1, self.task[frames, None])[:, 0]

    def behind(self, frames: Tensor) -> Tensor:
        """(batch, context) the frames of each context, oldest first."""
        ages = torch.arange(self.layout.context - 1, -1, -1, device=self.device)
        return torch.maximum(frames[:, None] - self.layout.stride * ages, self.first[frames, None])

    def ahead(self, frames: Tensor) -> Tensor:
        """(batch, chunk) the frames of each chunk."""
        steps = torch.arange(self.layout.chunk, device=self.device)
        return torch.minimum(frames[:, None] + steps, self.last[frames, None])


class Trajectories(Timeline):
    def __init__(self, episodes: Sequence[LatentEpisode], encoder: Encoder) -> None:
        super().__init__([episode.use for episode in episodes], encoder.layout, encoder.device)
        self.codec = encoder.actions
        self.views = max(episode.latents.shape[1] for episode in episodes)
        # A rollout has only the unshifted view.
        latents = [episode.latents.repeat(self.views // episode.latents.shape[1], axis=1) for episode in episodes]
        self.latents, self.actions, self.observed = (
            torch.from_numpy(np.concatenate(parts)).to(self.device)
            for parts in (latents, [e.actions for e in episodes], [e.observed for e in episodes])
        )

    def random_views(self, frames: Tensor) -> Tensor:
        return torch.randint_like(frames, self.views)

    def latent(self, frames: Tensor, views: Tensor | int = 0) -> Latent:
        return self.latents[frames, views]

    def context(self, frames: Tensor, views: Tensor | None = None) -> Context:
        return self.latents[self.behind(frames), 0 if views is None else views[:, None]]

    def chunk(self, frames: Tensor) -> Chunk:
        return self.codec.encode(self.latent(frames), self.actions[self.ahead(frames)])

    def transitions(self, ids: Collection[str], observed: bool = False) -> Tensor:
        """Frames with a whole stride after them; if `observed`, only those whose two ends were really seen."""
        frames = self.frames(ids)
        frames = frames[frames + self.layout.stride <= self.last[frames]]
        return frames[self.observed[frames] & self.observed[frames + self.layout.stride]] if observed else frames

    def require_transitions(self, ids: Collection[str]) -> Tensor:
        """Observed transitions, or any if strides never end on an encoded frame."""
        for observed in (True, False):
            if len(frames := self.transitions(ids, observed)) >= len(ids):
                return frames
        raise TrainingError(
            f"The episodes are too short: most last no longer than one stride of {self.layout.stride} frames. "
            "Record longer ones, or lower timing.stride and timing.execute."
        )

    def with_noise(self, latents: Tensor, spread: float) -> Tensor:
        """One draw for each sample, added to the visual part of all its frames, so that motion stays as it was."""
        levels = 2 * spread * torch.rand(len(latents), 1, device=self.device)  # some samples stay sharp
        noise = levels * torch.randn(len(latents), self.layout.dim, device=self.device)
        noise[:, self.layout.visual :] = 0
        return latents + noise.view(len(latents), *[1] * (latents.dim() - 2), -1)
