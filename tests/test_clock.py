import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.clock import Track, align
from foresightil.sources.motion import moving_span


def rows(times, fps, frames=None, **options):
    tracks = [Track("action", "action", len(times), None), Track("top", "camera", frames or len(times), None)]
    return align(tracks, np.asarray(times, float), None, fps, **options)


def streams(fps, **clocks):
    return align([Track(kind, kind, len(times), times) for kind, times in clocks.items()], None, None, fps)


@given(st.integers(0, 1000), st.floats(0.96, 1.04), st.sampled_from([0, 1.7e9]))
def test_jitter_and_a_slightly_slow_recorder_neither_repeat_nor_skip_a_row(seed, pace, epoch):
    times = epoch + (np.arange(300) + np.random.default_rng(seed).uniform(-0.1, 0.1, 300)) * pace / 30
    alignment = rows(times, 30)
    assert all(picks.tolist() == list(range(300)) for picks in alignment.picks)
    assert alignment.findings == []


@given(st.sampled_from([10, 15, 20, 30, 50]), st.sampled_from([10, 15, 30, 60]), st.integers(20, 200))
def test_resampling_keeps_the_duration_and_each_row_whole(recorded, wanted, count):
    actions, pictures = rows(np.arange(count) / recorded, wanted).picks
    assert actions.tolist() == pictures.tolist()
    assert abs(len(actions) / wanted - count / recorded) <= 1 / min(recorded, wanted) + 1e-9
    assert abs(actions / recorded - np.arange(len(actions)) / wanted).max() < 1 / recorded


def test_dropped_rows_are_a_finding_and_keep_the_others_at_their_times():
    times = np.delete(np.arange(60), [20, 21, 40]) / 30
    alignment = rows(times, 30)
    assert alignment.findings == ["dropped frames in the rows: 3 of 57"]
    assert np.rint(30 * times[alignment.picks[0]])[[19, 20, 21, 22, 59]].tolist() == [19, 19, 19, 22, 59]
    assert rows(times, 30, once=True).picks[0].tolist() == list(range(57))


def test_streams_on_their_own_clocks_meet_at_the_cameras_frames():
    camera, state, action = 0.5 + np.arange(60) / 30, np.arange(1500) / 500, 0.003 + np.arange(130) / 50
    seen, felt, told = streams(30, camera=camera, state=state, action=action).picks
    assert seen.tolist() == list(range(60))
    assert abs(state[felt] - camera).max() <= 1 / 500 and abs(action[told] - camera).max() <= 0.51 / 50


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: rows([0, 0.1, 0.05, 0.3], 10), "time runs backwards in the rows at sample 2"),
        (lambda: rows([0, np.nan, 0.2], 10), "NaN"),
        (lambda: rows(np.arange(20) / 10, 10, frames=17), "too short: 17 frames for 20 rows"),
        (lambda: rows([0, 0.1, 0.2, 9, 9.1], 10), "nothing was recorded in the rows for 8.8 s"),
        (lambda: rows([0, 0.1, 0.2, 1e9], 10), "the limit is 30"),
        (lambda: streams(10, camera=np.arange(10) / 10, action=np.arange(30) / 10), "stops 2.0 s before"),
        (lambda: streams(10, camera=50 + np.arange(10) / 10, action=np.arange(30) / 10), "share no moment"),
    ],
)
def test_what_cannot_be_aligned_is_broken(make, reason):
    with pytest.raises(BrokenEpisodeError, match=reason):
        make()


@given(st.integers(0, 40), st.integers(0, 40), st.sampled_from([0.01, 1, 57]), st.sampled_from([0, 0.001]))
def test_idle_frames_are_found_in_any_unit_and_under_noise(before, after, unit, noise):
    path = np.concatenate([np.zeros(before), np.linspace(0, 1, 30), np.ones(after)])
    state = unit * (np.stack([path, 2 - path, np.full_like(path, 0.5)], 1))
    state += unit * noise * np.random.default_rng(0).normal(size=state.shape)
    assert moving_span(state, state) == (before, before + 30)


def test_a_gripper_that_closes_is_motion_and_a_trembling_arm_is_not():
    trembling = 90 + 0.088 * np.random.default_rng(0).integers(2, size=(100, 5))
    assert moving_span(trembling) is None
    assert moving_span(trembling, np.repeat([[0.0], [1.0]], [60, 40], axis=0)) == (59, 61)


@given(st.integers(0, 1000))
def test_a_recorder_that_sleeps_between_steps_keeps_every_row(seed):
    times = (1 / 30 + np.random.default_rng(seed).normal(0, 0.003, 1800)).cumsum()
    assert rows(times, 30).picks[0].tolist() == list(range(1800))


def test_a_parked_joints_rare_flicker_is_not_motion():
    state = np.stack([np.clip(np.arange(300.0), 100, 199), np.full(300, 45.0)], 1)
    state[[3, 295], 1] += 0.088
    assert moving_span(state) == (100, 200)
