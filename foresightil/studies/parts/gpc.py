"""The reward predictor of generative predictive control's ranking (Qi et al., 2025).

It is told the simulator's true reward, which no model of ours is. The rest of that method is a diffusion policy,
a world model that has seen exploration, and the best last state of many candidates: settings of our planner.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import Rollout, closed_loop, task_of
from foresightil.models.layers import spread
from foresightil.models.value import Value
from foresightil.params_file import simulator_name
from foresightil.pipeline.model_stage import ModelStage
from foresightil.sim import simulator_class
from foresightil.sim.interface import Simulator
from foresightil.studies.parts.values import PairValue, untrained, with_value
from foresightil.training.loop import pick

FEWEST_EPISODES = 4


def learned_reward(work: ModelStage, decider: Decider) -> Decider:
    return with_probe(work, decider, lambda world: world.reward())


def with_probe(work: ModelStage, decider: Decider, truth: Callable[[Simulator], float]) -> Decider:
    """In the value's place, a network that reads `truth` from a latent. It learns from the policy's noisy episodes."""
    settings, (model, pairs) = work.stage.workspace.settings, untrained(work, decider, PairValue)
    simulator, count = str(simulator_name(settings)), max(FEWEST_EPISODES, settings.rollouts.episodes)
    with closed_loop(simulator, settings.resources.simulators) as loop:
        starts, alone = loop.starts("probe", settings.seed, count, decider.tasks), replace(decider, mode="policy")
        rollouts = loop.run(
            replace(alone, lookahead=None), starts, "rewards", settings.rollouts.noise, keep_latents=True
        )
    pairs.finish(model.requires_grad_(False))
    found = []
    for rollout in rollouts:
        own = torch.from_numpy(np.stack(rollout.latents)).to(work.device)
        task = decider.tasks.index(task_of(rollout.start, decider))
        goal = model.goals[task] if rollout.goal is None else own.new_tensor(rollout.goal).flatten()
        found.append((own, goal.expand(len(own), -1), own.new_tensor(_replayed(simulator, rollout, truth))))
    latents, goals, rewards = map(torch.cat, zip(*found, strict=True))
    rewards, rows = (rewards - rewards.mean()) / spread(rewards), torch.arange(len(rewards), device=work.device)
    model.scale.fill_(1)

    def loss() -> Tensor:
        part = pick(rows, settings.value.batch)
        return F.smooth_l1_loss(model(latents[part], goals[part]), rewards[part], beta=0.1)

    work.trainer.fit("reward predictor", model, loss, settings.value, len(rows))
    return with_reward(decider, model)


def with_reward(decider: Decider, reward: Value) -> Decider:
    """Impatience is scaled by a distance to the goal, which a reward is not."""
    return with_value(replace(decider, planner=decider.planner.model_copy(update={"impatience": 0.0})), reward)


def _replayed(simulator: str, rollout: Rollout, truth: Callable[[Simulator], float]) -> list[float]:
    """At each decision, and at the end."""
    decided = range(0, len(rollout.actions), len(rollout.decisions[0].actions))
    return [*map(truth, simulator_class(simulator).replayed(rollout.start, np.array(rollout.actions), decided))]
