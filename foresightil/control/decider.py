"""One decision for each of a batch of episodes. A single robot is a batch of one."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from foresightil.bundle.parts import Lookahead
from foresightil.control.planner import plan
from foresightil.errors import ObservationError, SettingsError
from foresightil.models.base import Context, Latent
from foresightil.models.encoder import Encoder
from foresightil.models.policy import Policy
from foresightil.settings import PlannerSettings
from foresightil.spec import STATE, Mode, Observation


@dataclass(frozen=True, eq=False)
class Decision:
    actions: np.ndarray
    """(steps, action size), in the robot's units. Execute all of them, then decide again."""
    planned: bool
    gate: float | None
    """`score` over the threshold; a gated controller plans at 1 or above. None where `score` is."""
    values: np.ndarray | None
    """Each candidate's rank if the decision was planned; the highest was chosen. Candidate 0 is the proposal."""
    score: float | None
    """The world model's expected error on the policy's proposal. None while the context fills, and in plan mode."""


@dataclass(frozen=True)
class Session:
    """What one episode remembers between decisions."""

    goal: Tensor
    goal_embedding: Tensor | None
    history: deque[Tensor]
    # Two streams, so that on one seed every mode sees the same proposals' noise.
    proposals: np.random.Generator
    candidates: np.random.Generator


@dataclass(frozen=True)
class Decider:
    encoder: Encoder
    policy: Policy
    lookahead: Lookahead | None = None
    """Absent before the world model is trained, when only the policy mode can run."""
    mode: Mode = "policy"
    planner: PlannerSettings = PlannerSettings()  # noqa: RUF009
    threshold: float = math.inf

    @torch.inference_mode()
    def start(self, seed: int | None, task: str | None = None, goal: Observation | None = None) -> Session:
        value = self.lookahead.value if self.lookahead else None
        if goal is not None:
            if task is not None:
                raise SettingsError("Give either goal= or task=, not both.")
            latent = self._encode([goal])
            goal_latent, embedding = latent[0], value.embed(latent)[0] if value else None
        else:
            number = self._task_number(task)
            goal_latent, embedding = self.policy.goals[number], value.goals[number] if value else None
        layout = self.encoder.layout
        history: deque[Tensor] = deque(maxlen=(layout.context - 1) * layout.stride // layout.execute + 1)
        return Session(goal_latent, embedding, history, *np.random.default_rng(seed).spawn(2))

    @torch.inference_mode()
    def decide(self, observations: Sequence[Observation], sessions: Sequence[Session]) -> list[Decision]:
        latents = self._encode(observations)
        for session, latent in zip(sessions, latents, strict=True):
            session.history.append(latent)
        context = torch.stack([self._context(session) for session in sessions])
        goals = torch.stack([session.goal for session in sessions])
        noise = self.policy.config.temperature * self._noise([session.proposals for session in sessions])
        # Always planning needs no proposal of its own: it is the first candidate.
        chunks = torch.empty_like(noise) if self.mode == "plan" else self.policy(context, goals, noise)

        scores: list[float | None] = [None] * len(sessions)
        if self.lookahead and self.mode != "plan":
            errors = self.lookahead.expected_error(context, chunks).tolist()
            scores = [e if len(s.history) == s.history.maxlen else None for e, s in zip(errors, sessions, strict=True)]
        gates = [None if score is None else self._gate(score) for score in scores]

        values: dict[int, np.ndarray] = {}
        if rows := [row for row, gate in enumerate(gates) if self._plans(gate)]:
            chunks[rows], ranks = self._plan([sessions[row] for row in rows], context[rows], goals[rows], noise[rows])
            values = dict(zip(rows, ranks.cpu().numpy(), strict=True))

        actions = self.encoder.actions.decode(latents, chunks[:, : self.encoder.layout.execute]).cpu().numpy()
        if not np.isfinite(actions).all():
            raise ObservationError("The observation is so far from the demonstrations that the actions came out NaN.")
        return [
            Decision(actions[row], row in values, gates[row], values.get(row), scores[row])
            for row in range(len(sessions))
        ]

    def _gate(self, score: float) -> float:
        return score / self.threshold if self.threshold else math.inf

    def _plans(self, gate: float | None) -> bool:
        return self.mode == "plan" or (self.mode == "gated" and (gate is None or gate >= 1))

    def _plan(
        self, sessions: list[Session], context: Context, goals: Latent, proposal: Tensor
    ) -> tuple[Tensor, Tensor]:
        assert self.lookahead
        noise = self._noise([session.candidates for session in sessions], self.planner.candidates, self.planner.horizon)
        noise[:, 0, 0] = proposal
        embeddings = torch.stack([session.goal_embedding for session in sessions])  # type: ignore[misc]
        world_model, value = self.lookahead.world_model, self.lookahead.value
        return plan(self.policy, world_model, value, self.planner, context, goals, embeddings, noise)

    def _encode(self, observations: Sequence[Observation]) -> Latent:
        spec = self.encoder.config.spec
        checked = [spec.check(observation) for observation in observations]
        # Stacking into a new array also takes in read-only and reversed views, such as `bgr[..., ::-1]`.
        *images, state = (torch.from_numpy(np.array([each[key] for each in checked])) for key in (*spec.cameras, STATE))
        return self.encoder(images, state)

    def _context(self, session: Session) -> Tensor:
        """Latents one stride apart. Before there are enough, the first stands in, as it did in training."""
        layout, newest = self.encoder.layout, len(session.history) - 1
        spacing = layout.stride // layout.execute
        return torch.stack([session.history[max(0, newest - age * spacing)] for age in range(layout.context)[::-1]])

    def _noise(self, streams: list[np.random.Generator], *shape: int) -> Tensor:
        layout = self.encoder.layout
        draws = [stream.standard_normal((*shape, layout.chunk, layout.action), np.float32) for stream in streams]
        return torch.from_numpy(np.stack(draws)).to(self.policy.goals.device)

    def _task_number(self, task: str | None) -> int:
        tasks = self.policy.config.tasks
        if task is None and len(tasks) == 1:
            return 0
        if task is None or task not in tasks:
            problem = "This bundle has several tasks" if task is None else f"This bundle has no task {task!r}"
            raise SettingsError(f"{problem}. Call reset(task=...) with one of {list(tasks)}, or reset(goal=...).")
        return tasks.index(task)
