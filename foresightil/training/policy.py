"""Train a policy of any kind on demonstrations, and distil a flow into its flow map."""

import copy
from collections.abc import Callable, Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.models.policy import Policy, PolicyConfig
from foresightil.models.vqbet import CodeHeads
from foresightil.settings import PolicySettings
from foresightil.training.imitation import Imitation
from foresightil.training.loop import Trainer, pick
from foresightil.training.trajectories import Trajectories

TEACHER_STEPS = 6
REUSES_PER_TARGET = 3
"""A teacher's sample costs more than a step of the student on it, so each is used a few times."""
MAX_TARGET_BATCHES = 2000
AS_SET = {"kind", "width", "depth", "temperature", "flow_steps", "sampler", "sampler_steps", "codes"}


def train_policy(
    trainer: Trainer,
    data: Trajectories,
    settings: PolicySettings,
    goal_per_episode: bool,
    tasks: Collection[str] | None = None,
    label: str = "",
) -> tuple[Policy, dict[str, float]]:
    """Given `tasks`, a specialist in them. `label` tells apart the networks of policies that share a trainer."""
    shown, values = Imitation(data, settings, goal_per_episode, tasks), data.layout.chunk * data.layout.action
    config = PolicyConfig(
        layout=data.layout,
        components=values if data.layout.has_patches or settings.kind == "vqbet" else min(settings.components, values),
        tasks=shown.tasks,
        goal_conditioned=shown.goal_conditioned,
        aims=shown.aims,
        **settings.model_dump(include=AS_SET),
    )
    policy, name = Policy(config).to(trainer.device), f"policy {label}".strip()
    # A warm start keeps the components that its parent learned on. Found again, their signs may flip.
    if not trainer.inherit_buffers(name, policy, only=("to_code", "to_chunk")):
        policy.fit_components(shown.chunks(data.thinned(shown.frames)))
    if policy.aim:
        policy.aim.fit(data.latent(data.thinned(data.frames(data.experts("train")))), settings.aim)
    policy.goals.copy_(shown.task_goals())
    chunk_loss: Callable[[Tensor, Tensor], Tensor] = policy.velocity_loss
    if isinstance(policy.network, CodeHeads):
        from foresightil.training.vqbet import fit_codes  # late, since LeRobot's policies take seconds to import

        chunk_loss = fit_codes(trainer, f"quantiser {label}".strip(), policy.network, shown)

    def loss(at: Tensor) -> Tensor:
        return chunk_loss(policy.condition(*shown.seen(at)), shown.chunks(at))

    trainer.fit(name, policy, lambda: loss(shown.batch()), settings, len(shown.frames))
    metrics = shown.losses(loss)
    if settings.kind == "flow" and settings.flow_steps == 1:
        policy = _distilled(trainer, f"flow map {label}".strip(), policy, shown)
    return policy, metrics


def _distilled(trainer: Trainer, name: str, teacher: Policy, shown: Imitation) -> Policy:
    settings, samples = shown.settings, len(shown.frames)
    distilling = settings.model_copy(
        update={"steps": settings.distill_steps, "learning_rate": settings.learning_rate / 2}
    )
    batches = min(MAX_TARGET_BATCHES, trainer.steps(distilling, samples) // REUSES_PER_TARGET + 1)
    frames = pick(shown.frames, batches * settings.batch)
    conditions = shown.data.each(lambda at: teacher.condition(*shown.seen(at)), frames)
    noise = torch.randn(len(conditions), teacher.noise_size, device=trainer.device)
    targets, rows = torch.empty_like(noise), torch.arange(len(noise), device=trainer.device)
    for part in rows.split(settings.batch):
        targets[part] = teacher.flow(conditions[part], noise[part], TEACHER_STEPS)
    flow_map = copy.deepcopy(teacher)

    def loss() -> Tensor:
        part = pick(rows, settings.batch)
        return F.mse_loss(flow_map.flow(conditions[part], noise[part], steps=1), targets[part])

    # The conditions are read already, so only the network that follows them learns.
    trainer.fit(name, nn.ModuleDict({"network": flow_map.network}), loss, distilling, samples)
    return flow_map
