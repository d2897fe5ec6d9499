"""When the robot moves, and whether it goes where its actions say, judged without knowing its units."""

import numpy as np

RESTING = 0.01
"""Within this share of its travel, a value is still where it was."""
NOISE_STEPS, FLICKER_TICKS = 5, 3
SMALL_SHARE, SMALL = 0.05, 0.01
FOLLOWS, TRAILS = 0.5, 0.8
"""Of an action's spread, how much its gap to a state value may vary; and for a slow joint beside one that follows."""
SAG = 0.1
"""Of its size or of the others' travel, how far a parked joint may be from its target."""


def travel(values: np.ndarray) -> np.ndarray:
    """Each column's range, or 0 where it only trembles or an encoder flickers."""
    ranges, steps, size = np.ptp(values, axis=0), abs(np.diff(values, axis=0)), abs(values).max(initial=0)
    # Crossed again and again, and in a few steps.
    trembles = (steps.sum(0) > 3 * ranges) & (ranges <= NOISE_STEPS * _large(steps))
    ticks = ranges / np.where(steps > 0, steps, np.inf).min(0)
    is_gripper = (ranges >= 0.5) & (abs(values).max(0) <= 1)
    flickers = (ticks < FLICKER_TICKS + 0.5) & (ranges < RESTING * size) & ~is_gripper
    return np.where(flickers | (trembles & (ranges < max(SMALL, SMALL_SHARE * size))), 0, ranges)


def moving_span(*arrays: np.ndarray) -> tuple[int, int] | None:
    """From the last frame at rest to the first at rest again, as a slice. None if nothing ever moves."""
    values, ranges = np.hstack(arrays), np.concatenate([travel(each) for each in arrays])
    if not ranges.any():
        return None
    values, ranges = values[:, ranges > 0], ranges[ranges > 0]
    # Smooth motion hardly bends from step to step, so the usual bend measures the sensor's noise.
    noise = np.median(abs(np.diff(values, 2, axis=0)), axis=0) if len(values) > 2 else 0
    margin = np.clip(3 * noise, RESTING * ranges, 0.2 * ranges)
    left, arrived = ((abs(values - values[at]) > margin).any(1) for at in (0, -1))
    start, stop = int(left.argmax()) - 1, len(values) + 1 - int(arrived[::-1].argmax())
    return start, max(stop, start + 2)


def untracked(state: np.ndarray, action: np.ndarray) -> list[int]:
    """The action values that may be moves or velocities, since nothing shows them to be positions.

    Only likeness in the same unit counts. A move towards a goal correlates with the state as well as a target does.
    """
    follows, near = np.zeros((2, action.shape[1]), bool)
    for column, values in enumerate(action.T if state.size else ()):
        gaps = state - values[:, None]
        follows[column] = gaps.std(0).min() < FOLLOWS * values.std()
    follows &= (ranges := travel(action)) > 0
    for column, (felt, told) in enumerate(zip(state.T, action.T, strict=False) if follows.any() else ()):
        sags = abs(felt - told).mean() < SAG * max(ranges[follows].max(), abs(told).mean())
        near[column] = sags or (felt - told).std() < TRAILS * told.std()
    placed, used = follows | near, action.any(0)
    if 2 * (placed & used).sum() >= used.sum():
        # Beside an arm's targets, a gripper often has a unit of its own. A move would go both ways.
        low, high = action.min(0), action.max(0)
        placed |= (low > -SMALL_SHARE * high) | ((action == low) | (action == high)).all(0)
    return np.flatnonzero(used & ~placed).tolist()


def _large(steps: np.ndarray) -> np.ndarray:
    return np.sort(steps, axis=0)[int(0.9 * (len(steps) - 1))]
