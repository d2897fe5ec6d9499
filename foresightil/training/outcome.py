"""Learn from the episodes that say whether they succeeded, and check that on others."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from foresightil.evaluation.statistics import auroc
from foresightil.models.base import Latent
from foresightil.models.fusion import Fusion
from foresightil.models.outcome import Outcome, OutcomeConfig
from foresightil.models.policy import Policy
from foresightil.settings import OutcomeSettings
from foresightil.store.catalog import EpisodeUse
from foresightil.training.loop import Trainer, pick
from foresightil.training.splits import MIN_HELD_OUT, Split, splits
from foresightil.training.trajectories import Trajectories

MIN_OF_EACH = 8
MIN_AUROC = 0.7
"""Below this, the planner would chase what the model has merely memorised."""
NOISE = 0.01


@dataclass(frozen=True)
class Learned:
    model: Outcome | None
    """None where the flags are too few, or tell nothing of unseen episodes."""
    metrics: dict[str, float]
    parts: Sequence[Split] = ()


def train_outcome(
    trainer: Trainer, data: Trajectories, policy: Policy | Fusion, settings: OutcomeSettings, goal_per_episode: bool
) -> Learned:
    goals = data.episode_goals(policy.goals, goal_per_episode)
    # A recording does not keep a goal of its own, and its ending in that place would give its flag away.
    flagged = [
        episode
        for episode in data.episodes
        if episode.succeeded is not None and episode.task in data.tasks
        if episode.id in data.given_goals or not goal_per_episode
    ]
    successes, failures = _counts(flagged)
    metrics: dict[str, float] = {"successes": successes, "failures": failures}
    if min(_counts([each for each in flagged if each.split == "train"])) < MIN_OF_EACH:
        return Learned(None, metrics)

    succeeded = torch.tensor([bool(each.succeeded) for each in data.episodes], device=data.device)
    parts = splits(flagged, min(_counts([each for each in flagged if each.split == "held_out"])) >= MIN_HELD_OUT)
    models = [_train(trainer, data, split, policy, goals, succeeded, settings) for split in parts]
    ends = [(model, data.last[data.frames(split.unseen)].unique()) for model, split in zip(models, parts, strict=True)]
    chances = [
        model(data.latent(at), goals[data.episode[at]]) for model, own in ends if len(own) for at in data.parts(own)
    ]
    checked = data.episode[torch.cat([own for _, own in ends])]
    quality = auroc(torch.cat(chances).cpu(), succeeded[checked].cpu())
    metrics |= {"held_out_auroc": quality, "held_out_episodes": len(checked)}
    return Learned(models[0] if quality >= MIN_AUROC else None, metrics, parts)


def _train(
    trainer: Trainer,
    data: Trajectories,
    split: Split,
    policy: Policy | Fusion,
    goals: Latent,
    succeeded: Tensor,
    settings: OutcomeSettings,
) -> Outcome:
    as_policy = policy.config.model_dump(include={"goal_conditioned", "aims"})
    as_policy["goal_conditioned"] |= len(data.tasks) > 1  # specialists are not, and share this model
    model = Outcome(OutcomeConfig(layout=data.layout, width=settings.width, depth=settings.depth, **as_policy))
    if model.aim and policy.aim:
        model.aim.load_state_dict(policy.aim.state_dict())
    model.to(trainer.device)
    frames = data.frames(split.train)
    frames = frames[data.observed[frames] & data.seen[frames]]

    def loss() -> Tensor:
        at = pick(frames, settings.batch)
        wanted = succeeded[data.episode[at]] * settings.discount ** ((data.last[at] - at) / data.layout.stride)
        latents = data.with_noise(data.latent(at, data.random_views(at)), NOISE)
        return F.binary_cross_entropy_with_logits(model.logit(latents, goals[data.episode[at]]), wanted)

    trainer.fit(split.label("outcome"), model, loss, settings, len(frames), split.kept)
    return model


def _counts(episodes: Sequence[EpisodeUse]) -> tuple[int, int]:
    successes = sum(bool(episode.succeeded) for episode in episodes)
    return successes, len(episodes) - successes
