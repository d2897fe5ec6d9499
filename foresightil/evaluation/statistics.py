"""The few statistics that decide what is reported."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95


def paired_difference(ours: ArrayLike, theirs: ArrayLike) -> dict[str, float]:
    """The mean difference over shared starts, with its Student interval."""
    differences = np.subtract(ours, theirs)
    mean, count = differences.mean(), len(differences)
    margin = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * differences.std(ddof=1) / np.sqrt(count)
    return {"mean": float(mean), "low": float(mean - margin), "high": float(mean + margin)}


def ranks(values: ArrayLike) -> np.ndarray:
    """From 1; ties share their mean rank. scipy.stats has this, and takes a second to import in every stage."""
    _, group, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return (sizes.cumsum() - (sizes - 1) / 2)[group]


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Spearman's; 0 if either side is constant."""
    one, other = ranks(first), ranks(second)
    return float(np.corrcoef(one, other)[0, 1]) if one.std() and other.std() else 0.0


def worst_quarter_auroc(scores: ArrayLike, errors: ArrayLike) -> float:
    """The chance that an error in the worst quarter scored higher than one outside it."""
    worst = np.asarray(errors) > np.quantile(np.asarray(errors), 0.75)
    count = worst.sum()
    if not count:
        return 0.5
    return float((ranks(scores)[worst].sum() - count * (count + 1) / 2) / (count * (len(worst) - count)))
