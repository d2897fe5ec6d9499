"""How far and how fast the demonstrations went. No action goes farther or faster."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from foresightil.models.layers import least_squares

MARGIN = 0.2
"""Of a value's range. Actions are outside the range only on the way in from a start that is, and by this at most."""
FOLLOWS, SAG = 0.5, 0.15
"""An action is a state value's target if they differ by less than this share of its spread, or if parked its size."""
RETREATS = -0.1
"""Unless they have the same place, it also takes this much correlation of the state's next step with their gap."""
EXPLAINED = 0.3
"""Failing that, the state tells the pose if a linear function of it errs by less than this share of the spread."""
MOVES, PARKED = 0.02, 0.25
"""A value with less than `MOVES` of the largest range is parked. All get `PARKED` of the usual range as room."""


class ActionLimits(nn.Module):
    """In the robot's units, with its rotations made continuous."""

    def __init__(self, state: int, action: int) -> None:
        super().__init__()
        self.low, self.high, self.margin = (nn.Buffer(torch.zeros(action)) for _ in range(3))
        self.step, self.first_step, self.lag = (nn.Buffer(torch.zeros(action)) for _ in range(3))
        self.switches = nn.Buffer(torch.zeros(action, dtype=torch.bool))
        """Actions that only ever took two values, as a gripper's that is open or shut."""
        self.targets = nn.Buffer(torch.zeros(action, dtype=torch.bool))
        """Actions that say where one of the state's values should go. It trailed them by `lag` at most."""
        self.from_state, self.offset = nn.Buffer(torch.zeros(state, action)), nn.Buffer(torch.zeros(action))

    def fit(
        self,
        state: Float[Tensor, "frames state"],
        actions: Float[Tensor, "frames action"],
        continues: Bool[Tensor, " frames"],
    ) -> None:
        low, high = actions.aminmax(dim=0)
        self.low[:], self.high[:], self.margin[:] = low, high, MARGIN * extent(low, high)
        self.step[:] = (actions.diff(dim=0).abs() * continues[:-1, None]).amax(0)
        self.switches[:] = ((actions == low) | (actions == high)).all(0) & (high > low)
        moving = _moving(state.amax(0) - state.amin(0))
        self.from_state[moving], self.offset[:] = least_squares(state[:, moving], actions)
        estimated = (actions - self.pose(state)).std(0) < EXPLAINED * actions.std(0)
        # Velocities, and positions that the state does not show, start from where the demonstrations' did.
        starts = ~continues.roll(1)
        self.from_state[:, ~estimated], self.offset[~estimated] = 0, actions[starts].mean(0)[~estimated]
        for column, action in enumerate(actions.T if state.shape[1] else ()):
            self._fit_target(column, action, state, continues)
        gaps = (actions - self.pose(state)).abs()
        self.lag[:] = gaps.amax(0)
        first = torch.where(estimated & ~self.targets, self.lag, gaps[starts].amax(0)).maximum(self.step)
        self.first_step[:] = torch.where(self.switches, high - low + 2 * self.margin, first)

    def pose(self, state: Float[Tensor, "*batch state"]) -> Float[Tensor, "*batch action"]:
        """The action that goes with a measured state: for targets, the one that holds the robot still."""
        pose = state @ self.from_state + self.offset
        return torch.where(self.targets, pose, pose.clamp(self.low, self.high))

    def out_of_reach(self, state: Float[Tensor, "batch state"]) -> Bool[Tensor, "batch action"]:
        """Where no first action is both near the pose and within the margin."""
        pose = self.pose(state)
        return (pose - pose.clamp(self.low, self.high)).abs() > self.margin + self.first_step

    def is_off(self, path: Float[Tensor, "steps action"], state: Float[Tensor, " state"]) -> bool:
        """Whether the robot is neither where it was nor anywhere on the way that it was sent."""
        pose = self.pose(state)
        away = (pose - pose.clamp(*path.aminmax(dim=0))).abs()
        return bool((self.targets & (away > torch.maximum(2 * self.lag, self.margin))).any())

    def in_range(self, actions: Float[Tensor, "batch steps action"]) -> Float[Tensor, "batch steps action"]:
        nearer = torch.where(actions > (self.low + self.high) / 2, self.high, self.low)
        return torch.where(self.switches, nearer, actions.clamp(self.low, self.high))

    def slowed(
        self, actions: Float[Tensor, "steps action"], before: Float[Tensor, " action"], first: bool
    ) -> Float[Tensor, "steps action"]:
        """Going on from `before`, which is the last action or, for an episode's `first` ones, the pose."""
        reach = self.first_step if first else self.step
        if ((actions[0] - before).abs() <= reach).all() and (actions.diff(dim=0).abs() <= self.step).all():
            return actions
        # Step by step, where numpy is several times as quick.
        slowed, step, last, most = (each.cpu().numpy().copy() for each in (actions, self.step, before, reach))
        for row in slowed:
            last, most = row.clip(last - most, last + most, out=row), step
        return torch.from_numpy(slowed).to(actions.device).clamp(self.low - self.margin, self.high + self.margin)

    def _fit_target(self, column: int, action: Tensor, state: Tensor, continues: Tensor) -> None:
        differences = (state - action[:, None]).square().mean(0).sqrt()
        follows = differences < FOLLOWS * action.std() + 0.1 * self.margin[column]
        if state.shape[1] == len(self.low):
            follows[column] |= differences[column] < SAG * action.mean().abs()
        # A move that corrects a tilt can look like that tilt, but the state does not go where it points.
        others = torch.arange(len(follows), device=follows.device) != column
        follows &= ~(others & (_approach(action, state, continues) < RETREATS))
        if follows.any():
            own = column if follows[column : column + 1].any() else differences.where(follows, torch.inf).argmin()
            sag = (action - state[:, own]).median()
            self.from_state[:, column], self.targets[column] = 0, True
            self.from_state[own, column], self.offset[column] = 1, sag * (sag.abs() > self.step[column])


def extent(low: Tensor, high: Tensor) -> Tensor:
    """Each value's range, with some room for one that was parked."""
    ranges = high - low
    return ranges.clamp(min=PARKED * ranges[_moving(ranges)].median()) if ranges.any() else low.abs().clamp(min=1)


def _approach(action: Tensor, state: Tensor, continues: Tensor) -> Float[Tensor, " state"]:
    """The correlation of each state value's next step with its gap to the action."""
    gaps, steps = (action[:, None] - state)[continues], state[continues.roll(1)] - state[continues]
    return torch.cosine_similarity(gaps - gaps.mean(0), steps - steps.mean(0), dim=0)


def _moving(ranges: Tensor) -> Tensor:
    return ranges > MOVES * ranges.max() if len(ranges) else ranges.bool()
