"""Push-T itself in the place of a model, to show what a perfect one would gain. No robot can do this."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import cast

import torch
from torch import Tensor

from foresightil.control.decider import Choice, Decider, Decision, Seen, Session
from foresightil.models.base import Chunk, Context, Latent, Scores
from foresightil.models.value import Embedding
from foresightil.models.world_model import Prediction, WorldModel
from foresightil.params_file import simulator_name
from foresightil.pipeline.model_stage import ModelStage
from foresightil.sim import simulator_class
from foresightil.sim.pusht import PushT
from foresightil.studies.parts.gpc import with_probe, with_reward
from foresightil.studies.parts.values import LatentDistance, untrained


class TrueDynamics:
    """A copy of the simulator for each candidate, which is stepped and looked at."""

    def __init__(self, decider: Decider, simulator: type[PushT]) -> None:
        self.decider, self.simulator = decider, simulator
        self.coverages: list[float] = []
        """Of every copy after each stride of this search."""
        self._copies: list[PushT] = []

    def branch(self, worlds: Sequence[PushT]) -> None:
        self._copies += [self.simulator(0) for _ in worlds[len(self._copies) :]]
        for copy, world in zip(self._copies, worlds, strict=False):
            copy.take_state(world)
        self.coverages.clear()

    def __call__(self, context: Context, chunk: Chunk) -> Prediction:
        encoder, copies = self.decider.encoder, self._copies[: len(chunk)]
        actions = encoder.limits.in_range(encoder.actions.decode(context[:, -1], chunk))
        for copy, own in zip(copies, actions[:, : encoder.layout.stride].cpu().numpy(), strict=True):
            for action in own:
                copy.step(action)
        self.coverages += [copy.coverage for copy in copies]
        latent, _ = self.decider.encode([copy.observe() for copy in copies])
        return Prediction(latent, latent - context[:, -1], torch.zeros_like(latent))

    def doubt(self, prediction: Prediction) -> Scores:
        return prediction.latent.new_zeros(len(prediction.latent))


class TrueCoverage(LatentDistance):
    dynamics: TrueDynamics

    def forward(self, latent: Latent, goal: Embedding) -> Scores:
        """The planner asks for the states that it imagined last."""
        return latent.new_tensor(self.dynamics.coverages[-len(latent) :])


@dataclass
class Watched(Session):
    twin: PushT = field(kw_only=True)
    """Begun with the episode's seed and given its actions, so it is in the same state."""


@dataclass(frozen=True)
class Clairvoyant(Decider):
    dynamics: TrueDynamics = field(kw_only=True)

    def start(self, seed: int | None, task: str | None = None, goal: Seen | None = None) -> Session:
        return Watched(**vars(super().start(seed, task, goal)), twin=self.dynamics.simulator(seed or 0))

    def choose(self, latents: Tensor, sessions: Sequence[Session], until: float = torch.inf) -> Choice:
        self.dynamics.branch([cast(Watched, each).twin for each in sessions for _ in range(self.planner.candidates)])
        return super().choose(latents, sessions, until)

    def decide(
        self, observations: Sequence[Seen], sessions: Sequence[Session], began: float | None = None
    ) -> list[Decision]:
        decisions = super().decide(observations, sessions, began)
        for session, decision in zip(sessions, decisions, strict=True):
            for action in decision.actions:
                cast(Watched, session).twin.step(action)
        return decisions


def true_dynamics(work: ModelStage, decider: Decider) -> Decider:
    assert decider.lookahead
    simulator = simulator_class(str(simulator_name(work.stage.workspace.settings)))
    dynamics = TrueDynamics(decider, cast(type[PushT], simulator))
    decider = replace(decider, lookahead=replace(decider.lookahead, world_model=cast(WorldModel, dynamics)))
    return Clairvoyant(**{each.name: getattr(decider, each.name) for each in fields(Decider)}, dynamics=dynamics)


def true_coverage(work: ModelStage, decider: Decider) -> Decider:
    """After `true-dynamics` it is exact. An imagined latent has no coverage, so otherwise a network reads it off."""
    if not isinstance(decider, Clairvoyant):
        return with_probe(work, decider, lambda world: cast(PushT, world).coverage)
    model, _ = untrained(work, decider, TrueCoverage)
    model.dynamics = decider.dynamics
    return with_reward(decider, model)
