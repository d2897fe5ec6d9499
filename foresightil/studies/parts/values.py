"""Other goal values than VIP. All see the same frames and goals, and are in units of their spread."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foresightil.control.decider import Decider
from foresightil.models.base import Latent, Scores
from foresightil.models.layers import ResidualMLP
from foresightil.models.value import STRIDES_PER_UNIT, Embedding, Value, ValueConfig, distance
from foresightil.pipeline.model_stage import ModelStage
from foresightil.training.value import GoalPairs


class LatentDistance(Value):
    """Minus the mean squared difference from the goal's latent."""

    def __init__(self, config: ValueConfig) -> None:
        super().__init__(config)
        self.network = nn.Identity()  # type: ignore[assignment]

    def forward(self, latent: Latent, goal: Embedding) -> Scores:
        return -(self.embed(latent) - goal).square().mean(1) / self.scale


class Indifferent(LatentDistance):
    def forward(self, latent: Latent, goal: Embedding) -> Scores:
        return latent.new_zeros(len(latent))


class PairValue(LatentDistance):
    """A network of both the latent and the goal, which need not be a distance."""

    def __init__(self, config: ValueConfig) -> None:
        super().__init__(config)
        self.both = ResidualMLP(2 * config.layout.tokens * config.layout.dim, 1, config.width, config.depth)

    def forward(self, latent: Latent, goal: Embedding) -> Scores:
        return -STRIDES_PER_UNIT * self.both(torch.cat([self.embed(latent), goal], dim=1))[:, 0] / self.scale


def latent_mse(work: ModelStage, decider: Decider) -> Decider:
    return _regressed(work, decider, LatentDistance)


def no_value(work: ModelStage, decider: Decider) -> Decider:
    return _regressed(work, decider, Indifferent)


def temporal_regression(work: ModelStage, decider: Decider) -> Decider:
    return _regressed(work, decider, PairValue, lambda model, now, goal: -model(now, model.embed(goal)))


def metric_temporal_regression(work: ModelStage, decider: Decider) -> Decider:
    return _regressed(work, decider, Value, lambda model, now, goal: distance(model.embed(now), model.embed(goal)))


def _regressed(
    work: ModelStage,
    decider: Decider,
    kind: type[Value],
    strides: Callable[[Value, Latent, Latent], Tensor] | None = None,
) -> Decider:
    """With `strides`, that guess of the time from a frame to its goal is regressed on the true one."""
    settings, (model, pairs) = work.stage.workspace.settings, untrained(work, decider, kind)
    if strides:

        def loss() -> Tensor:
            start, _, goal, shown = pairs.draw(settings.value)
            guessed = strides(model, *pairs.latents(start, shown).chunk(2))
            return F.mse_loss(guessed, (goal - start) / pairs.data.layout.stride)

        work.trainer.fit("the part's value", model, loss, settings.value, len(pairs.frames))
    pairs.finish(model.requires_grad_(False))
    return with_value(decider, model)


def untrained[V: Value](work: ModelStage, decider: Decider, kind: type[V]) -> tuple[V, GoalPairs]:
    assert decider.lookahead
    data, own_goals = work.trajectories("latents"), work.stage.settings.goals == "per_episode"
    return kind(decider.lookahead.value.config).to(work.device), GoalPairs(data, data.experts("train"), own_goals)


def with_value(decider: Decider, value: Value) -> Decider:
    assert decider.lookahead
    return replace(decider, lookahead=replace(decider.lookahead, value=value))
