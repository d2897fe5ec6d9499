"""Train the flow on demonstrations, then distil it into the flow map."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.models.base import Latent
from foresightil.models.policy import Policy, PolicyConfig
from foresightil.settings import PolicySettings
from foresightil.training.loop import Trainer, pick
from foresightil.training.trajectories import Trajectories

TEACHER_STEPS = 6
REUSES_PER_TARGET = 3
"""A teacher's sample costs more than a step of the student on it, so each is used a few times."""
MAX_TARGET_BATCHES = 2000
CHECK_SAMPLES = 4096


def train_policy(
    trainer: Trainer, data: Trajectories, settings: PolicySettings, goal_per_episode: bool
) -> tuple[Policy, dict[str, float]]:
    values = data.layout.chunk * data.layout.action
    config = PolicyConfig(
        layout=data.layout,
        components=values if data.layout.has_patches else min(settings.components, values),
        width=settings.width,
        depth=settings.depth,
        tasks=data.tasks,
        goal_conditioned=goal_per_episode or len(data.tasks) > 1,
        temperature=settings.temperature,
        flow_steps=settings.flow_steps,
    )
    teacher = Policy(config).to(trainer.device)
    frames = data.imitated(data.experts("train"))
    teacher.fit_components(data.chunk(data.thinned(frames), data.handover))
    ends = data.ends_by_task(data.frames(data.experts("train")))
    any_end = data.ending_picker(ends)
    teacher.goals.copy_(torch.stack([_typical(data.latent(data.thinned(each))) for each in ends]))
    # Any ending of a task stands for it; an episode's own would let the policy recognise the episode.
    swap_goals = config.goal_conditioned and not goal_per_episode

    def condition(at: Tensor) -> Tensor:
        goals = data.latent(any_end(at) if swap_goals else data.last[at])
        context = data.with_noise(data.context(at, data.random_views(at)), settings.noise)
        context[:, :-1] += settings.history_noise * torch.randn_like(context[:, :-1, :1])  # tokens share the state
        return teacher.condition(context, goals)

    def flow_loss(at: Tensor) -> Tensor:
        return teacher.flow_matching_loss(condition(at), data.chunk(at, data.handover))

    trainer.fit("policy", teacher, lambda: flow_loss(pick(frames, settings.batch)), settings, len(frames))

    def checked(among: Tensor) -> float:
        return float(data.each(lambda at: flow_loss(at).expand(len(at)), pick(among, CHECK_SAMPLES)).double().mean())

    metrics = {"train_loss": checked(frames)}
    if held_out := data.experts("held_out"):
        metrics["held_out_loss"] = checked(data.imitated(held_out))

    if settings.flow_steps > 1:
        return teacher, metrics

    distilling = settings.model_copy(
        update={"steps": settings.distill_steps, "learning_rate": settings.learning_rate / 2}
    )
    batches = min(MAX_TARGET_BATCHES, trainer.steps(distilling, len(frames)) // REUSES_PER_TARGET + 1)
    conditions = data.each(condition, pick(frames, batches * settings.batch))
    noise = torch.randn(len(conditions), config.components, device=trainer.device)
    targets, rows = torch.empty_like(noise), torch.arange(len(noise), device=trainer.device)
    for part in rows.split(settings.batch):
        targets[part] = teacher.flow(conditions[part], noise[part], TEACHER_STEPS)
    flow_map = copy.deepcopy(teacher)

    def distillation_loss() -> Tensor:
        part = pick(rows, settings.batch)
        return F.mse_loss(flow_map.flow(conditions[part], noise[part], steps=1), targets[part])

    # The conditions are read already, so only the network that follows them learns.
    trainer.fit("flow map", nn.ModuleDict({"network": flow_map.network}), distillation_loss, distilling, len(frames))
    return flow_map, metrics


def _typical(latents: Latent) -> Tensor:
    """The one nearest to their mean. The mean itself may be a scene that cannot exist."""
    return latents[(latents - latents.mean(0)).flatten(1).norm(dim=1).argmin()]
