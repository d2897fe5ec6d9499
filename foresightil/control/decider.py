"""One decision for each of a batch of episodes. A single robot is a batch of one."""

import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from foresightil.bundle.parts import Lookahead
from foresightil.control.graphs import Graphs
from foresightil.control.planner import plan
from foresightil.errors import ObservationError, SettingsError
from foresightil.models.base import Context, Latent
from foresightil.models.encoder import Encoder
from foresightil.models.fusion import Fusion, members, proposals
from foresightil.models.policy import Policy
from foresightil.settings import PlannerSettings
from foresightil.spec import STATE, Mode

type Seen = Mapping[str, np.ndarray]
"""An observation that fits the robot's spec."""


@dataclass(frozen=True, eq=False)
class Decision:
    actions: np.ndarray
    """(steps, action size), in the robot's units. Execute all of them, then decide again."""
    chunk: np.ndarray
    """`actions`, then the rest of what was predicted."""
    planned: bool
    gate: float | None
    """`score` over the threshold; a gated controller plans at 1 or above. None where `score` is."""
    values: np.ndarray | None
    """Each candidate's rank if the decision was planned; the highest was chosen. Candidate 0 is the proposal.

    Of n specialists, number k makes the candidates k, k + n and so on, and the proposal is the first of its task's.
    """
    score: float | None
    """The world model's expected error on the policy's proposal. None while the context fills, and in plan mode."""
    late: bool
    """It would have planned, but for the deadline. These are the policy's own actions."""
    limited: bool
    """The actions were slowed to the largest step of the demonstrations."""
    seconds: float


@dataclass
class Session:
    """What one episode remembers between decisions."""

    task: int
    """Its number among the tasks, or that of the task whose goal is nearest. Of specialists, this one proposes."""
    goal: Tensor
    goal_embedding: Tensor | None
    history: deque[Tensor]
    # Two streams, so that on one seed every mode sees the same proposals' noise.
    proposals: np.random.Generator
    candidates: np.random.Generator
    path: Tensor | None = None
    """The pose at the last decision, then the actions that were executed."""


@dataclass(frozen=True)
class Decider:
    encoder: Encoder
    policy: Policy | Fusion
    lookahead: Lookahead | None = None
    """Absent before the world model is trained, when only the policy mode can run."""
    mode: Mode = "policy"
    planner: PlannerSettings = PlannerSettings()  # noqa: RUF009
    threshold: float = math.inf
    steps: int | None = None
    """Executed for each decision, if not as many as in training."""
    deadline: float | None = None
    named_goals: Mapping[str, Tensor] = field(default_factory=dict)
    graphs: Graphs = field(default_factory=Graphs)

    @property
    def executed(self) -> int:
        return self.steps or self.encoder.layout.execute

    @property
    def tasks(self) -> tuple[str, ...]:
        return self.policy.config.tasks

    @property
    def goals(self) -> tuple[str, ...]:
        return (*self.tasks, *self.named_goals)

    @property
    def default_goal(self) -> str | None:
        first, *others = self.policy.config.tasks
        return None if others else first

    @torch.inference_mode()
    def start(self, seed: int | None, task: str | None = None, goal: Seen | None = None) -> Session:
        if goal is not None and task is not None:
            raise SettingsError("Give either goal= or task=, not both.")
        value, tasks = self.lookahead.value if self.lookahead else None, self.policy.config.tasks
        if goal is None and (task := self._goal_name(task)) in tasks:
            number = tasks.index(task)
            latent, embedding = self.policy.goals[number], value.goals[number] if value else None
        else:
            latent = self.named_goals[str(task)] if goal is None else self._encode_goal(goal)
            embedding = value.embed(latent[None])[0] if value else None
            known, wanted = (value.goals, embedding) if value else (self.policy.goals, latent)
            number = int((known - wanted).flatten(1).norm(dim=1).argmin())  # type: ignore[operator]
        history: deque[Tensor] = deque(maxlen=(self.encoder.layout.context - 1) * self._spacing + 1)
        for_proposals, for_candidates = np.random.default_rng(seed).spawn(2)
        return Session(number, latent, embedding, history, for_proposals, for_candidates)

    @torch.inference_mode()
    def decide(
        self, observations: Sequence[Seen], sessions: Sequence[Session], began: float | None = None
    ) -> list[Decision]:
        """`began` is when the observations came in, by `perf_counter`."""
        began = began or time.perf_counter()
        latents, states = self.encode(observations)
        for session, latent in zip(sessions, latents, strict=True):
            session.history.append(latent)
        context = torch.stack([self._context(session) for session in sessions])
        goals = torch.stack([session.goal for session in sessions])
        noise = self.policy.config.temperature * self._noise([session.proposals for session in sessions])
        # Always planning needs no proposal of its own, unless to fall back on: it is the first candidate.
        layout, unneeded = self.encoder.layout, self.mode == "plan" and self.deadline is None
        if unneeded:
            chunks = noise.new_empty(len(noise), layout.chunk, layout.action)
        else:
            tasks = [session.task for session in sessions]
            chunks = proposals(self.policy, tasks, context, goals, noise, run=self.graphs.run)

        scores: list[float | None] = [None] * len(sessions)
        if self.lookahead and self.mode != "plan":
            errors = self.graphs.run(self.lookahead.expected_error, context, chunks).tolist()
            scores = [e if len(s.history) == s.history.maxlen else None for e, s in zip(errors, sessions, strict=True)]
        gates = [None if score is None else self._gate(score) for score in scores]

        values: dict[int, np.ndarray] = {}
        if rows := [row for row, gate in enumerate(gates) if self._plans(gate)]:
            until = math.inf if self.deadline is None else began + self.deadline
            if found := self._plan([sessions[row] for row in rows], context[rows], goals[rows], noise[rows], until):
                chunks[rows], values = found[0], dict(zip(rows, found[1].cpu().numpy(), strict=True))

        safe = self._safe(self.encoder.actions.decode(latents, chunks), states, sessions)
        return [
            Decision(
                actions=chunk[: self.executed],
                chunk=chunk,
                planned=row in values,
                gate=gates[row],
                values=values.get(row),
                score=scores[row],
                late=row in rows and row not in values,
                limited=limited,
                seconds=time.perf_counter() - began,
            )
            for row, (chunk, limited) in enumerate(safe)
        ]

    def _safe(self, wanted: Tensor, states: Tensor, sessions: Sequence[Session]) -> list[tuple[np.ndarray, bool]]:
        """Each episode's actions within the limits, and whether they had to be slowed."""
        if not wanted.isfinite().all():
            raise ObservationError("The observation is so far from the demonstrations that the actions came out NaN.")
        limits, safe = self.encoder.limits, []
        poses = limits.pose(self.encoder.state_rotations.continuous(states))
        for actions, pose, session in zip(limits.in_range(wanted), poses, sessions, strict=True):
            slowed = limits.slowed(actions, pose if session.path is None else session.path[-1], session.path is None)
            session.path = torch.cat([pose[None], slowed[: self.executed]])
            limited = not torch.equal(slowed[: self.executed], actions[: self.executed])
            safe.append((self.encoder.actions.rotations.as_recorded(slowed).cpu().numpy(), limited))
        return safe

    @property
    def _spacing(self) -> int:
        """Decisions to a stride."""
        return max(1, round(self.encoder.layout.stride / self.executed))

    def _gate(self, score: float) -> float:
        return score / self.threshold if self.threshold else math.inf

    def _plans(self, gate: float | None) -> bool:
        return self.mode == "plan" or (self.mode == "gated" and (gate is None or gate >= 1))

    def _plan(
        self, sessions: list[Session], context: Context, goals: Latent, proposal: Tensor, until: float
    ) -> tuple[Tensor, Tensor] | None:
        assert self.lookahead
        sources = len(members(self.policy))
        count = sources * math.ceil(self.planner.candidates / sources)
        noise = self._noise([session.candidates for session in sessions], count, self.planner.horizon)
        noise.mul_(self.planner.temperature)
        for row, session in enumerate(sessions):
            noise[row, session.task % sources, 0] = proposal[row]
        embeddings = torch.stack([session.goal_embedding for session in sessions])  # type: ignore[misc]
        fixed = self.policy, self.lookahead.world_model, self.lookahead.value, self.planner
        search, inputs = partial(plan, *fixed), (context, goals, embeddings, noise)
        if graph := self.graphs.find(fixed, search, inputs):
            return graph(*inputs) if time.perf_counter() + graph.seconds < until else None
        return search(*inputs, until)

    def encode(self, observations: Sequence[Seen]) -> tuple[Latent, Tensor]:
        """Their latents and their states."""
        keys = (*self.encoder.config.spec.cameras, STATE)
        # Stacking into a new array also takes in read-only and reversed views, such as `bgr[..., ::-1]`.
        *images, state = (torch.from_numpy(np.array([each[key] for each in observations])) for key in keys)
        state = state.to(self.policy.goals.device)
        return self.encoder(images, state, partial(self.graphs.run, self.encoder.see)), state

    def _encode_goal(self, goal: Seen) -> Tensor:
        """Without a state, the robot is taken to end as it did in the demonstrations."""
        layout = self.encoder.layout
        if self.encoder.contacts and layout.state and STATE not in goal:
            raise ObservationError(f"This bundle measures objects from the robot, so a goal needs {STATE!r} too.")
        latent = self.encode([{STATE: np.zeros(layout.state, np.float32), **goal}])[0][0]
        if STATE not in goal:
            latent[:, layout.visual :] = self.policy.goals.mean(0)[:, layout.visual :]
        return latent

    def _context(self, session: Session) -> Tensor:
        """Latents one stride apart. Before there are enough, the first stands in, as it did in training."""
        ages, newest = range(self.encoder.layout.context)[::-1], len(session.history) - 1
        return torch.stack([session.history[max(0, newest - age * self._spacing)] for age in ages])

    def _noise(self, streams: list[np.random.Generator], *shape: int) -> Tensor:
        draws = [stream.standard_normal((*shape, self.policy.noise_size), np.float32) for stream in streams]
        return torch.from_numpy(np.stack(draws)).to(self.policy.goals.device)

    def _goal_name(self, task: str | None) -> str:
        name = self.default_goal if task is None else task
        if name is None or name not in self.goals:
            problem = "This bundle has several tasks" if task is None else f"This bundle has no task {task!r}"
            raise SettingsError(f"{problem}. Call reset(task=...) with one of {list(self.goals)}, or reset(goal=...).")
        return name
