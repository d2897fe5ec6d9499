"""Angles that wrap and quaternions that change sign, found in the demonstrations and made continuous.

A Franka's hand points down at a roll of pi, so its recorded roll leaps between pi and -pi while nothing moves.
"""

import math

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

PERIODS = (2 * math.pi, 360.0)
TOLERANCE = 0.01
ORDINARY_STEP = 0.15
"""Of a period. A wrapping angle's steps are all this close to none or to a whole turn."""


class Rotations(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.period, self.lowest = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.zeros(size))
        self.centre = nn.Buffer(torch.zeros(size))
        self.quaternions = nn.Buffer(torch.zeros(size, size // 4))
        """A column of four ones for each."""
        self._note_kinds()
        self.register_load_state_dict_post_hook(Rotations._note_kinds)

    def fit(self, values: Float[Tensor, "frames size"], continues: Bool[Tensor, " frames"]) -> None:
        """`continues` marks the frames whose next one is of the same episode."""
        now, following = values[continues], values[continues.roll(1)]
        for column, (angles, steps) in enumerate(zip(values.T, (following - now).T.abs(), strict=True)):
            for period in PERIODS:
                self._fit_angle(column, angles, steps / period, period)
        found = first = 0
        while (columns := slice(first, first + 4)).stop <= values.shape[1]:
            four = values[:, columns]
            if not ((four.norm(dim=1) - 1).abs().max() < TOLERANCE and (four.std(0) > 0).sum() >= 3):
                first += 1
                continue
            self.quaternions[columns, found] = 1
            middle = torch.linalg.eigh(four.T @ four).eigenvectors[:, -1]
            middle *= -1 if (four @ middle).mean() < 0 else 1
            # One that turns more than half way round without ever changing sign is best left as it is.
            if (four @ middle > 0).all() or ((now * following)[:, columns].sum(1) < ORDINARY_STEP - 1).any():
                self.centre[columns] = middle
            found, first = found + 1, first + 4
        self._note_kinds()

    def continuous(self, values: Float[Tensor, "*batch size"]) -> Float[Tensor, "*batch size"]:
        """Of the ways to write each rotation, the one nearest to the demonstrations' middle."""
        if not (self._centred or self._wraps):
            return values
        values = values - self.period * ((values - self.centre) / self.period.clamp(min=1)).round()
        return torch.where(self._over_quaternion(values * self.centre) < 0, -values, values)

    def unit(self, values: Float[Tensor, "*batch size"]) -> Float[Tensor, "*batch size"]:
        if not self._has_quaternions:
            return values
        squares = self._over_quaternion(values.square())
        return torch.where(squares > 0, values / squares.sqrt(), values)

    def as_recorded(self, values: Float[Tensor, "*batch size"]) -> Float[Tensor, "*batch size"]:
        if not self._wraps:
            return values
        return values - self.period * ((values - self.lowest) / self.period.clamp(min=1)).floor()

    def _note_kinds(self, *_: object) -> None:
        """As plain flags, since a recorded graph cannot ask a tensor."""
        self._centred, self._wraps = bool(self.centre.any()), bool(self.period.any())
        self._has_quaternions = bool(self.quaternions.any())

    def _over_quaternion(self, values: Tensor) -> Tensor:
        """For each value the sum over its quaternion, or 0 outside one."""
        return values @ self.quaternions @ self.quaternions.T

    def _fit_angle(self, column: int, angles: Tensor, turns: Tensor, period: float) -> None:
        wraps = (turns - 1).abs() < ORDINARY_STEP
        if (turns < ORDINARY_STEP).all() and 0 <= 0.5 - angles.abs().max() / period < TOLERANCE:
            # It came within a hair of wrapping, which on the robot it will.
            self.period[column], self.lowest[column] = period, -period / 2
            self.centre[column] = (angles.min() + angles.max()) / 2
        if not wraps.any() or not (wraps | (turns < ORDINARY_STEP)).all() or len(seen := angles.unique()) <= 2:
            return
        for lowest in (0, -period / 2):
            if (angles - lowest - period / 2).abs().max() < period * (0.5 + TOLERANCE):
                # The seam goes in the middle of the widest arc that was never visited.
                gaps = seen.diff(append=seen[:1] + period)
                seam = seen[gaps.argmax()] + gaps.max() / 2
                self.period[column], self.lowest[column], self.centre[column] = period, lowest, seam + period / 2
