import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from foresightil.evaluation.statistics import paired_difference, rank_correlation, worst_quarter_auroc
from foresightil.store.catalog import EpisodeUse
from foresightil.training.calibration import Sample, fit_curve
from foresightil.training.evidence import default_mode
from foresightil.training.splits import splits, unseen

SCORES = np.random.default_rng(0).lognormal(size=5000)


@given(fraction=st.floats(0.12, 0.97), filling=st.floats(0, 0.1, allow_subnormal=False))
def test_the_threshold_plans_the_fraction_counting_the_context_filling(fraction, filling):
    threshold = fit_curve([Sample(SCORES, filling, planned=0)]).threshold(fraction)
    assert filling + (1 - filling) * (threshold <= SCORES).mean() == pytest.approx(fraction, abs=0.005)


@pytest.mark.parametrize("fraction", [0.05, 0.25, 0.5, 0.9])
def test_an_accumulating_gate_plans_the_fraction_while_its_signal_drifts(fraction):
    signals = np.exp(0.7 * np.sin(np.arange(5000) / 8)) * SCORES**0.15
    threshold = fit_curve([Sample(signals, 0, planned=0, accumulate=True)]).threshold(fraction)
    total, planned = 0, []
    for signal in signals:
        planned.append((total := total + signal) >= threshold)
        total *= total < threshold
    assert np.mean(planned) == pytest.approx(fraction, abs=0.02)


@pytest.mark.parametrize("fraction", [0.1, 0.3, 0.7])
def test_the_curve_allows_for_planning_changing_the_scores(fraction):
    def scores(planned):
        return SCORES * np.exp(-planned)

    curve = fit_curve([Sample(scores(planned), 0, planned) for planned in (0, 0.35, 1)])
    assert (scores(fraction) >= curve.threshold(fraction)).mean() == pytest.approx(fraction, abs=0.005)


@pytest.mark.parametrize(
    ("error", "correlation", "gain", "mode", "reason"),
    [
        (0.3, 0.8, 0.05, "gated", "+0.050"),
        (0.3, 0.8, None, "gated", "unmeasured"),
        (0.3, 0.8, -0.02, "policy", "harm"),
        (1.1, 0.8, 0.05, "policy", "world model failed"),
        (0.3, 0.1, None, "policy", "value failed"),
    ],
)
def test_the_default_is_gated_only_on_evidence(error, correlation, gain, mode, reason):
    loop = {} if gain is None else {"gain_mean": gain, "gain_low": gain - 0.1, "gain_high": gain + 0.1, "episodes": 9}
    chosen, why = default_mode({"held_out_relative_error": error}, {"held_out_rank_correlation": correlation}, loop)
    assert chosen == mode
    assert reason in why


@given(train=st.integers(5, 30), held_out=st.integers(0, 8), play=st.integers(0, 5))
def test_no_model_is_checked_on_what_it_trained_on(train, held_out, play):
    kinds = [("expert", "train")] * train + [("expert", "held_out")] * held_out + [("play", "train")] * play
    episodes = [EpisodeUse(id=str(n), role=r, task="a", split=s, frames=9) for n, (r, s) in enumerate(kinds)]
    parts = splits(episodes)
    for split in parts:
        assert split.train and not set(split.train) & set(split.unseen)
        assert all(episodes[int(each)].split == "train" for each in split.train)
    assert len(set(unseen(parts))) == len(unseen(parts)) >= 5


def test_the_statistics_agree_with_scipy():
    first, second = np.random.default_rng(1).normal(size=(2, 80)).round(1)
    second = second + first
    interval = stats.ttest_rel(first, second).confidence_interval()
    difference = paired_difference(first, second)
    assert (difference["low"], difference["high"]) == pytest.approx(tuple(interval))
    assert rank_correlation(first, second) == pytest.approx(stats.spearmanr(first, second).statistic)
    worst = second > np.quantile(second, 0.75)
    wins = stats.mannwhitneyu(first[worst], first[~worst]).statistic
    assert worst_quarter_auroc(first, second) == pytest.approx(wins / worst.sum() / (~worst).sum())
