"""The figures that LeRobot keeps for each feature, of an episode and of a whole dataset."""

from collections.abc import Sequence

import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
FIGURES = ("min", "max", "mean", "std", *QUANTILES)


def of_columns(values: np.ndarray) -> np.ndarray:
    """A row for each of `FIGURES`."""
    exact = np.sort(values.astype(np.float64), axis=0)
    before, share = np.divmod(np.array(list(QUANTILES.values()))[:, None] * (len(exact) - 1), 1)
    low, high = (exact[np.minimum(before[:, 0].astype(int) + step, len(exact) - 1)] for step in (0, 1))
    return np.vstack([exact[0], exact[-1], exact.mean(0), exact.std(0), low + share * (high - low)])


def of_pixels(histogram: np.ndarray) -> np.ndarray:
    """From how often each of the 256 levels occurs in each colour channel."""
    levels, shares = np.linspace(0, 1, 256), histogram / histogram.sum(1, keepdims=True)
    mean = (shares * levels).sum(1)
    return np.vstack(
        [
            levels[(histogram > 0).argmax(1)],
            levels[255 - (histogram > 0)[:, ::-1].argmax(1)],
            mean,
            np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1)),
            *(levels[(shares.cumsum(1) >= share).argmax(1)] for share in QUANTILES.values()),
        ]
    )


def pooled(episodes: np.ndarray, frames: Sequence[int]) -> np.ndarray:
    """Exact, but for the quantiles: those are the episodes' own, averaged."""
    figures = np.average(episodes, axis=0, weights=frames)
    squares = episodes[:, 3] ** 2 + (episodes[:, 2] - figures[2]) ** 2
    figures[0], figures[1] = episodes[:, 0].min(0), episodes[:, 1].max(0)
    figures[3] = np.sqrt(np.average(squares, axis=0, weights=frames))
    return figures
