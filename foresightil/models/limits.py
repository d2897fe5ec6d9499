"""How far and how fast the demonstrations went. No action goes farther or faster."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from foresightil.models.layers import least_squares

MARGIN = 0.2
"""Of a value's range. Actions are outside the range only on the way in from a start that is, and by this at most."""
FOLLOWS = 0.5
"""An action is a state's target if they differ by less than this share of the action's spread."""
PARKED = 0.25
"""A value that hardly moves is judged as if it had this share of the others' usual range."""


class ActionLimits(nn.Module):
    """In the robot's units, with its rotations made continuous."""

    def __init__(self, state: int, action: int) -> None:
        super().__init__()
        self.low, self.high, self.margin = (nn.Buffer(torch.zeros(action)) for _ in range(3))
        self.step, self.first_step = nn.Buffer(torch.zeros(action)), nn.Buffer(torch.zeros(action))
        self.switches = nn.Buffer(torch.zeros(action, dtype=torch.bool))
        """Actions that only ever took two values, as a gripper's that is open or shut."""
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
        self.from_state[:], self.offset[:] = least_squares(state, actions)
        starts, targets = ~continues.roll(1), torch.zeros_like(self.switches)
        for column, action in enumerate(actions.T if state.shape[1] else ()):
            differences = (state - action[:, None]).square().mean(0).sqrt()
            follows = differences < FOLLOWS * action.std() + 0.1 * self.margin[column]
            if follows.any():
                own = column if follows[column : column + 1].any() else differences.argmin()
                self.from_state[:, column], self.offset[column], targets[column] = 0, 0, True
                self.from_state[own, column] = 1
        gaps = (actions - self.pose(state)).abs()
        # Where the state only hints at the pose, the first action may be as far from the hint as any was.
        first = torch.where(targets, gaps[starts].amax(0), gaps.amax(0)).maximum(self.step)
        self.first_step[:] = torch.where(self.switches, high - low + 2 * self.margin, first)

    def pose(self, state: Float[Tensor, "batch state"]) -> Float[Tensor, "batch action"]:
        """The action that goes with a measured state: for position targets, the one that holds the robot still."""
        return state @ self.from_state + self.offset

    def out_of_reach(self, state: Float[Tensor, "batch state"]) -> Bool[Tensor, "batch action"]:
        """Where no first action is both near the pose and within the margin."""
        pose = self.pose(state)
        return (pose - pose.clamp(self.low, self.high)).abs() > self.margin + self.first_step

    def in_range(self, actions: Float[Tensor, "batch steps action"]) -> Float[Tensor, "batch steps action"]:
        nearer = torch.where(actions > (self.low + self.high) / 2, self.high, self.low)
        return torch.where(self.switches, nearer, actions.clamp(self.low, self.high))

    def slowed(
        self, actions: Float[Tensor, "steps action"], before: Tensor | None, state: Float[Tensor, " state"]
    ) -> Float[Tensor, "steps action"]:
        """Going on from the action `before`, or at an episode's start from the pose. If none is too fast, `actions`."""
        reach = self.first_step if before is None else self.step
        before = self.pose(state) if before is None else before
        if ((actions[0] - before).abs() <= reach).all() and (actions.diff(dim=0).abs() <= self.step).all():
            return actions
        # Step by step, where numpy is five times as quick.
        slowed, step, last, most = (each.cpu().numpy().copy() for each in (actions, self.step, before, reach))
        for row in slowed:
            last, most = row.clip(last - most, last + most, out=row), step
        return torch.from_numpy(slowed).to(actions.device).clamp(self.low - self.margin, self.high + self.margin)


def extent(low: Tensor, high: Tensor) -> Tensor:
    """Each value's range, with some room for one that was parked."""
    ranges = high - low
    return ranges.clamp(min=PARKED * ranges[ranges > 0].median()) if ranges.any() else low.abs().clamp(min=1)
