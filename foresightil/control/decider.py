"""One decision for each of a batch of episodes. A single robot is a batch of one."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from foresightil.bundle.parts import Lookahead
from foresightil.control.gate import Proposal, expected_benefit, expected_error
from foresightil.control.graphs import Graphs
from foresightil.control.lingering import no_past, visited
from foresightil.control.planner import plan
from foresightil.errors import ObservationError, SettingsError
from foresightil.models.base import Chunk, Context, Latent
from foresightil.models.encoder import Encoder
from foresightil.models.fusion import Fusion, members, proposals
from foresightil.models.layers import in_parts
from foresightil.models.policy import Policy
from foresightil.settings import PlannerSettings, Signal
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
    """`signal`, or where the gate accumulates, its sum since the last plan."""
    late: bool
    """It would have planned, but for the deadline. These are the policy's own actions."""
    limited: bool
    """The actions were slowed to the largest step of the demonstrations."""
    seconds: float
    signal: float | None = None
    """The gate's, on the policy's proposal. None while the context fills, and in plan mode."""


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
    past: Tensor
    path: Tensor | None = None
    """The pose at the last decision, then the actions that were executed."""
    course: Tensor | None = None
    """The noise behind each chunk of the plan that is being followed."""
    followed: int = 0
    """The steps that were executed since it was made."""
    forgone: float = 0
    """The sum of the gate's signal since then, if it accumulates."""


@dataclass(frozen=True)
class Choice:
    """Decisions as the models see them, a row for each session."""

    context: Context
    chunks: Chunk
    proposal: Proposal | None
    signals: list[float | None]
    scores: list[float | None]
    late: list[int]
    ranks: dict[int, np.ndarray]
    """Of the candidates, for the rows that were planned."""
    gains: dict[int, float]
    """For those, how far the winner ranked above the proposal."""


@dataclass(frozen=True)
class Decider:
    encoder: Encoder
    policy: Policy | Fusion
    lookahead: Lookahead | None = None
    """Absent before the world model is trained, when only the policy mode can run."""
    mode: Mode = "policy"
    planner: PlannerSettings = PlannerSettings()  # noqa: RUF009
    threshold: float = math.inf
    signal: Signal = "benefit"
    accumulate: bool = False
    steps: int | None = None
    """Executed for each decision, if not as many as in training."""
    deadline: float | None = None
    named_goals: Mapping[str, Tensor] = field(default_factory=dict)
    graphs: Graphs = field(default_factory=Graphs)
    apart: bool = False
    """Whether each episode's actions are computed by themselves, as on a robot. A shared product would move their
    last digits. The gate and the search's later steps only choose among actions, and are shared all the same."""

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
        return self.session(seed, number, latent, embedding)

    def session(self, seed: int | None, task: int, goal: Tensor, embedding: Tensor | None) -> Session:
        history: deque[Tensor] = deque(maxlen=(self.encoder.layout.context - 1) * self._spacing + 1)
        for_proposals, for_candidates = np.random.default_rng(seed).spawn(2)
        past = no_past(goal, kept=self.planner.impatience > 0)
        return Session(task, goal, embedding, history, for_proposals, for_candidates, past)

    @torch.inference_mode()
    def decide(
        self, observations: Sequence[Seen], sessions: Sequence[Session], began: float | None = None
    ) -> list[Decision]:
        """`began` is when the observations came in, by `perf_counter`."""
        began = began or time.perf_counter()
        parts = [slice(row, row + 1) for row in range(len(sessions))] if self.apart else [slice(None)]
        encoded = [self.encode(observations[part]) for part in parts]
        latents = torch.cat([own for own, _ in encoded])
        choice = self.choose(latents, sessions, math.inf if self.deadline is None else began + self.deadline)
        safe = [
            each
            for part, (own, states) in zip(parts, encoded, strict=True)
            for each in self._safe(own, choice.chunks[part], states, sessions[part])
        ]
        return [
            Decision(
                actions=chunk[: self.executed],
                chunk=chunk,
                planned=row in choice.ranks,
                gate=self.gate(choice.scores[row]),
                values=choice.ranks.get(row),
                score=choice.scores[row],
                late=row in choice.late,
                limited=limited,
                seconds=time.perf_counter() - began,
                signal=choice.signals[row],
            )
            for row, (chunk, limited) in enumerate(safe)
        ]

    def choose(self, latents: Latent, sessions: Sequence[Session], until: float = math.inf) -> Choice:
        """All of a decision that lies between the encoder and the robot's units. No search goes on past `until`."""
        for session, latent in zip(sessions, latents, strict=True):
            session.history.append(latent)
            session.past = visited(session.past, latent)
        context = torch.stack([self._context(session) for session in sessions])
        goals = torch.stack([session.goal for session in sessions])
        noise = self.policy.config.temperature * self._noise([session.proposals for session in sessions])
        courses = [self._course(session, own) for session, own in zip(sessions, noise, strict=True)]

        proposal, layout = None, self.encoder.layout
        signals: list[float | None] = [None] * len(sessions)
        # Always planning needs no proposal of its own, unless to fall back on: it is the first candidate.
        if self.mode == "plan" and self.deadline is None:
            chunks = noise.new_empty(len(noise), layout.chunk, layout.action)
        else:
            tasks, noise = [session.task for session in sessions], torch.stack([course[0] for course in courses])
            chunks = proposals(self.policy, tasks, context, goals, noise, run=self._propose)
        if self.lookahead and self.mode != "plan":
            left = noise.new_tensor([(len(course) - 1) / self.planner.horizon for course in courses])
            proposal = Proposal(context, chunks.clone(), goals, _embeddings(sessions), left)
            found = zip(self._signals(proposal, sessions), sessions, strict=True)
            signals = [signal if len(each.history) == each.history.maxlen else None for signal, each in found]

        scores = [None if own is None else own + each.forgone for own, each in zip(signals, sessions, strict=True)]
        choice = Choice(context, chunks, proposal, signals, scores, [], {}, {})
        if rows := [row for row, score in enumerate(scores) if self._plans(score)]:
            self._plan(choice, rows, [sessions[row] for row in rows], [courses[row] for row in rows], until)
        for row, (session, score) in enumerate(zip(sessions, scores, strict=True)):
            session.followed += self.executed
            # The policy alone starts again where a gated controller would, so that its scores show when that is.
            carried = row not in choice.ranks and (row in choice.late or (score or 0) < self.threshold)
            session.forgone = score if score and self.accumulate and carried else 0
        return choice

    def _propose(self, policy: Policy, *inputs: Tensor) -> Chunk:
        return in_parts(partial(self.graphs.run, policy), 1 if self.apart else len(inputs[0]), *inputs)

    def _safe(
        self, latents: Latent, chunks: Chunk, states: Tensor, sessions: Sequence[Session]
    ) -> list[tuple[np.ndarray, bool]]:
        """Each episode's actions within the limits, and whether they had to be slowed."""
        wanted, in_range, poses = self.graphs.run(self.encoder.commands, latents, chunks, states)
        if not np.isfinite(wanted.cpu().numpy()).all():
            raise ObservationError("The observation is so far from the demonstrations that the actions came out NaN.")
        limits, safe = self.encoder.limits, []
        for actions, pose, session in zip(in_range, poses, sessions, strict=True):
            slowed = limits.slowed(actions, pose if session.path is None else session.path[-1], session.path is None)
            session.path = torch.cat([pose[None], slowed[: self.executed]])
            limited = not torch.equal(slowed[: self.executed], actions[: self.executed])
            safe.append((self.encoder.actions.rotations.as_recorded(slowed).cpu().numpy(), limited))
        return safe

    @property
    def _spacing(self) -> int:
        """Decisions to a stride."""
        return max(1, round(self.encoder.layout.stride / self.executed))

    def _course(self, session: Session, fresh: Tensor) -> Tensor:
        """The noise behind the proposal, and behind any chunks of the last plan that come after it."""
        done = session.followed // self.encoder.layout.stride
        return fresh[None] if session.course is None or done >= len(session.course) else session.course[done:]

    def _signals(self, proposal: Proposal, sessions: Sequence[Session]) -> list[float]:
        assert self.lookahead
        if self.signal == "random":
            return [session.candidates.random() for session in sessions]
        if self.signal == "error":
            return self._run(expected_error, (self.lookahead,), proposal[:2]).tolist()
        return self._run(expected_benefit, (self.policy, self.lookahead, self.planner), proposal).tolist()

    def _run(self, function: Callable[..., Tensor], fixed: tuple[Hashable, ...], inputs: Sequence[Tensor]) -> Tensor:
        plain = partial(function, *fixed)
        return (self.graphs.find((function, *fixed), plain, inputs) or plain)(*inputs)

    def gate(self, score: float | None) -> float | None:
        if score is None:
            return None
        return score / self.threshold if self.threshold else math.inf

    def _plans(self, score: float | None) -> bool:
        return self.mode == "plan" or (self.mode == "gated" and (score is None or score >= self.threshold))

    def _plan(
        self, choice: Choice, rows: list[int], sessions: list[Session], courses: list[Tensor], until: float
    ) -> None:
        """Put the winners in place of these rows' proposals."""
        assert self.lookahead
        sources = len(members(self.policy))
        count = sources * math.ceil(self.planner.candidates / sources)
        noise = self._candidates([session.candidates for session in sessions], count)
        for own, session, course in zip(noise, sessions, courses, strict=True):
            own[session.task % sources, : len(course)] = course
        goals = torch.stack([session.goal for session in sessions])
        fixed, inputs = (
            (self.policy, self.lookahead, self.planner),
            (choice.context[rows], goals, _embeddings(sessions), torch.stack([session.past for session in sessions])),
        )
        search = partial(plan, *fixed)
        if graph := self.graphs.find(fixed, search, (*inputs, noise)):
            found = graph(*inputs, noise) if time.perf_counter() + graph.seconds < until else None
        else:
            found = search(*inputs, noise, until)
        if not found:
            choice.late.extend(rows)
            return
        choice.chunks[rows] = found[0]
        for row, ranks, own, session in zip(rows, found[1].cpu().numpy(), noise, sessions, strict=True):
            choice.ranks[row], choice.gains[row] = ranks, float(ranks.max() - ranks[session.task % sources])
            if self.planner.follow:
                session.course, session.followed = own[ranks.argmax()], 0

    def encode(self, observations: Sequence[Seen]) -> tuple[Latent, Tensor]:
        """Their latents and their states."""
        keys = (*self.encoder.config.spec.cameras, STATE)
        # Stacking into a new array also takes in read-only and reversed views, such as `bgr[..., ::-1]`.
        *images, state = (torch.from_numpy(np.array([each[key] for each in observations])) for key in keys)
        state = state.to(self.policy.goals.device)
        return self.encoder(images, state, self.graphs.run), state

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

    def _candidates(self, streams: list[np.random.Generator], count: int) -> Tensor:
        """Their noise. Drawn afresh for each chunk, it averages out, and all candidates go much the same way."""
        noise, shared = self._noise(streams, count, self.planner.horizon), self.planner.persistence
        if shared:
            noise = math.sqrt(1 - shared) * noise + math.sqrt(shared) * self._noise(streams, count, 1)
        return noise.mul_(self.planner.temperature)

    def _noise(self, streams: list[np.random.Generator], *shape: int) -> Tensor:
        draws = [stream.standard_normal((*shape, self.policy.noise_size), np.float32) for stream in streams]
        return torch.from_numpy(np.stack(draws)).to(self.policy.goals.device)

    def _goal_name(self, task: str | None) -> str:
        name = self.default_goal if task is None else task
        if name is None or name not in self.goals:
            problem = "This bundle has several tasks" if task is None else f"This bundle has no task {task!r}"
            raise SettingsError(f"{problem}. Call reset(task=...) with one of {list(self.goals)}, or reset(goal=...).")
        return name


def _embeddings(sessions: Sequence[Session]) -> Tensor:
    return torch.stack([session.goal_embedding for session in sessions])  # type: ignore[misc]
