"""The few statistics that decide what is reported."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

CONFIDENCE = 0.95


def paired_difference(ours: ArrayLike, theirs: ArrayLike) -> dict[str, float]:
    """The mean difference over shared starts, with its Student interval."""
    differences = np.subtract(ours, theirs)
    mean, count = differences.mean(), len(differences)
    margin = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * differences.std(ddof=1) / np.sqrt(count)
    return {"mean": float(mean), "low": float(mean - margin), "high": float(mean + margin)}


def share_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's interval, which stays honest for few trials and for shares near 0 or 1."""
    square = float(ndtri((1 + CONFIDENCE) / 2)) ** 2
    margin = (square * (successes * (trials - successes) / trials + square / 4)) ** 0.5
    low, high = ((successes + square / 2 + side * margin) / (trials + square) for side in (-1, 1))
    return low if successes else 0.0, high if successes < trials else 1.0


def share_difference(ours: tuple[int, int], theirs: tuple[int, int]) -> dict[str, float]:
    """The difference of two shares, each as (successes, trials), with Newcombe's interval from their Wilson ones."""
    one, other = ours[0] / ours[1], theirs[0] / theirs[1]
    (our_low, our_high), (their_low, their_high) = share_interval(*ours), share_interval(*theirs)
    below, above = np.hypot([one - our_low, our_high - one], [their_high - other, other - their_low]).tolist()
    return {"mean": one - other, "low": one - other - below, "high": one - other + above}


def ranks(values: ArrayLike) -> np.ndarray:
    """From 1; ties share their mean rank. scipy.stats has this, and takes a second to import in every stage."""
    _, group, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return (sizes.cumsum() - (sizes - 1) / 2)[group]


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Spearman's; 0 if either side is constant."""
    one, other = ranks(first), ranks(second)
    return float(np.corrcoef(one, other)[0, 1]) if one.std() and other.std() else 0.0


def auroc(scores: ArrayLike, marked: ArrayLike) -> float:
    """The chance that one of the marked scored higher than one of the others."""
    marked = np.asarray(marked)
    if not 0 < (count := marked.sum()) < len(marked):
        return 0.5
    return float((ranks(scores)[marked].sum() - count * (count + 1) / 2) / (count * (len(marked) - count)))


def roc_curve(scores: ArrayLike, marked: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """For a threshold that falls from above every score: the shares of the others and of the marked that reach it."""
    levels, level = np.unique(-np.asarray(scores), return_inverse=True)
    counts = (np.bincount(level[np.asarray(marked) == kind], minlength=len(levels)) for kind in (False, True))
    others, hits = (np.append(0, each.cumsum()) / max(1, each.sum()) for each in counts)
    return others, hits


def worst_quarter(errors: ArrayLike) -> np.ndarray:
    return np.asarray(errors) > np.quantile(np.asarray(errors), 0.75)


def worst_quarter_auroc(scores: ArrayLike, errors: ArrayLike) -> float:
    return auroc(scores, worst_quarter(errors))
