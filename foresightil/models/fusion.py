"""Specialist policies that share an encoder, as one source of candidates."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from foresightil.files import CONFIG
from foresightil.models.base import Chunk, Context, Latent
from foresightil.models.policy import Policy

SPECIALIST = "task-"
"""Starts the name of each, which goes on with its number among the tasks."""


class Fusion:
    """One specialist for each task, in the tasks' order. Nothing in them is changed."""

    def __init__(self, specialists: Sequence[Policy]) -> None:
        self.specialists, first = tuple(specialists), specialists[0]
        self.config = first.config.model_copy(update={"tasks": tuple(each.config.tasks[0] for each in specialists)})
        if any(each.config != self.config.model_copy(update={"tasks": each.config.tasks[:1]}) for each in specialists):
            raise ValueError("the specialists differ in more than their tasks")
        self.goals, self.noise_size = torch.cat([each.goals for each in specialists]), first.noise_size
        self.aim = first.aim

    def __call__(self, context: Context, goal: Latent, noise: Tensor) -> Chunk:
        """The rows are dealt out in turn, so their number is a multiple of the specialists'."""
        count = len(self.specialists)
        chunks = [each(context[n::count], goal[n::count], noise[n::count]) for n, each in enumerate(self.specialists)]
        return torch.stack(chunks, dim=1).flatten(0, 1)


def fused(policies: Sequence[Policy]) -> Policy | Fusion:
    return policies[0] if len(policies) == 1 else Fusion(policies)


def members(policy: Policy | Fusion) -> tuple[Policy, ...]:
    return policy.specialists if isinstance(policy, Fusion) else (policy,)


def specialist_name(number: int, count: int) -> str:
    """Of one width, so that names sort as numbers do."""
    return f"{SPECIALIST}{number + 1:0{len(str(count))}}"


def load_policies(folder: Path, device: torch.device) -> Policy | Fusion:
    """From the policy stage's folder."""
    folders = [folder] if (folder / CONFIG).exists() else sorted(folder.glob(f"{SPECIALIST}*"))
    return fused([Policy.load(each, device) for each in folders])


def proposals(
    policy: Policy | Fusion, tasks: Sequence[int], *inputs: Tensor, run: Callable[..., Chunk] = Policy.__call__
) -> Chunk:
    """Each row's chunk from the policy of its task. `inputs` are a policy's, and `run` a quicker way to call one."""
    if not isinstance(policy, Fusion):
        return run(policy, *inputs)
    layout = policy.config.layout
    chunks = inputs[0].new_empty(len(tasks), layout.chunk, layout.action)
    for task in set(tasks):
        rows = [row for row, own in enumerate(tasks) if own == task]
        chunks[rows] = run(policy.specialists[task], *(each[rows] for each in inputs))
    return chunks
