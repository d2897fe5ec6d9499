"""What every kind of policy imitates: which frames, seen how, and towards which goals."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor

from foresightil.errors import TrainingError
from foresightil.models.base import Chunk, Context, Latent
from foresightil.settings import PolicySettings
from foresightil.training.loop import pick
from foresightil.training.trajectories import Trajectories

CHECK_SAMPLES = 4096


class Imitation:
    """The demonstrations of `tasks`, or of every task."""

    def __init__(
        self, data: Trajectories, settings: PolicySettings, goal_per_episode: bool, tasks: Collection[str] | None = None
    ) -> None:
        if tasks is not None and not (tasks and set(tasks) <= set(data.tasks)):
            raise TrainingError(
                f"A policy cannot be trained for the tasks {sorted(tasks)}. "
                f"Choose among those that have demonstrations to train on: {list(data.tasks)}."
            )
        self.data, self.settings = data, settings
        self.tasks = tuple(task for task in data.tasks if tasks is None or task in tasks)
        self.goal_conditioned = goal_per_episode or len(self.tasks) > 1
        self.frames = data.imitated(self.episodes("train"))
        self._ends = data.ends_by_task(data.frames(data.experts("train")))
        self._any_end = data.ending_picker(self._ends)
        self._own_goals, self.aims = goal_per_episode, settings.aim > 0 and not data.layout.has_patches

    def episodes(self, split: str) -> list[str]:
        return [episode.id for episode in self.data.demonstrations(split) if episode.task in self.tasks]

    def task_goals(self) -> Latent:
        ends = dict(zip(self.data.tasks, self._ends, strict=True))
        endings = (self.data.latent(self.data.thinned(ends[task])) for task in self.tasks)
        return torch.stack([each.mean(0) if self.aims else _typical(each) for each in endings])

    def batch(self) -> Tensor:
        return pick(self.frames, self.settings.batch)

    def seen(self, at: Tensor) -> tuple[Context, Latent]:
        """The contexts and the goals of these frames, drawn anew at each call."""
        data, settings = self.data, self.settings
        if self._own_goals:
            goals = data.goal_picture(self._in_hindsight(at), data.random_views(at))
            goals = goals if self.aims else data.with_noise(goals, settings.noise)
        elif self.aims:
            goals = data.latent(data.last[at], data.random_views(at))
        else:
            # Any ending of a task stands for it; an episode's own would let the policy recognise the episode.
            goals = data.latent(self._any_end(at) if self.goal_conditioned else data.last[at])
        clean = data.context(at, data.random_views(at))
        context = blurred(data, clean, settings)
        if self.aims:  # the noise would drown the offset, unless the goal shares it
            goals = goals + (context - clean)[:, -1]
        return context, goals

    def chunks(self, at: Tensor) -> Chunk:
        return self.data.chunk(at, self.data.handover)

    def losses(self, loss: Callable[[Tensor], Tensor]) -> dict[str, float]:
        """A loss of frames, on those that were trained on and on those that were held out."""

        def checked(among: Tensor) -> float:
            each = self.data.each(lambda at: loss(at).expand(len(at)), pick(among, CHECK_SAMPLES))
            return float(each.double().mean())

        metrics = {"train_loss": checked(self.frames)}
        if held_out := self.episodes("held_out"):
            metrics["held_out_loss"] = checked(self.data.imitated(held_out))
        return metrics

    def _in_hindsight(self, at: Tensor) -> Tensor:
        """Wherever the episode got to later, it shows how to get there. No goal lies within the chunk itself."""
        last = self.data.handover[at]
        soonest = torch.minimum(at + self.data.layout.chunk, last)
        kind, share = torch.rand(2, len(at), device=at.device)
        return torch.where(kind < self.settings.hindsight, soonest + ((last - soonest) * share).long(), last)


def blurred(data: Trajectories, context: Context, settings: PolicySettings) -> Context:
    """With the noise that a policy trains under."""
    context = data.with_noise(context, settings.noise)
    context[:, :-1] += settings.history_noise * torch.randn_like(context[:, :-1, :1])  # tokens share the state
    return context


def _typical(latents: Latent) -> Tensor:
    """The one nearest to their mean. The mean itself may be a scene that cannot exist."""
    return latents[(latents - latents.mean(0)).flatten(1).norm(dim=1).argmin()]
