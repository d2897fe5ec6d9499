"""Moves for each step are never resampled unasked, whatever the format and the robot."""

import numpy as np
import pytest
from helpers import catalog_rows, foresightil, new_workspace, reached, write_zarr

from foresightil.errors import SourceError
from foresightil.params_file import assign
from foresightil.pipeline.intake import add_source
from foresightil.sources.motion import untracked
from foresightil.workspace import Workspace

TIME = np.linspace(0, 1, 61)[:, None]
GRIPPER = np.sin(np.pi * TIME[1:]) ** 2


def path(seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(-1, 1, 3) + np.sin(rng.uniform(4, 8, 3) * TIME + rng.uniform(0, 6, 3))


def source(folder, action):
    return write_zarr(folder / "a.zarr", [{"state": path(n)[:-1], "action": action(path(n))} for n in range(5)])


def moves(path):
    return np.diff(path, axis=0)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda at: at[1:], []),
        (lambda at: at[1:, ::-1] + 0.3, []),
        (lambda at: np.hstack([at[1:], 100 * GRIPPER, np.sign(GRIPPER - 0.5), 0 * GRIPPER]), []),
        (lambda at: np.hstack([at[1:], moves(at)[:, :1]]), [3]),
        (moves, [0, 1, 2]),
        (lambda at: moves(at) / abs(moves(at)).max(), [0, 1, 2]),
        (lambda at: np.sign(moves(at)), [0, 1, 2]),
        (lambda at: 0.1 * (at[-1] - at[:-1]), [0, 1, 2]),
    ],
)
def test_targets_and_their_grippers_are_told_from_moves(action, expected):
    assert untracked(path(0)[:-1], action(path(0))) == expected


def test_a_joint_that_trails_far_behind_is_still_at_a_target():
    assert untracked(path(0)[:-7], np.hstack([path(0)[1:-6, :2], path(0)[7:, 2:]])) == []


def test_a_parked_arm_that_sags_is_still_at_its_targets():
    parked = np.random.default_rng(0).normal(0, 0.001, (60, 4))
    assert untracked(np.hstack([path(0)[:-1], parked - 0.03]), np.hstack([path(0)[1:], parked[::-1]])) == []


def test_add_refuses_what_may_be_moves_until_the_user_vouches_for_them(tmp_path):
    workspace, slow = new_workspace(tmp_path / "workspace", "dataset.fps=20"), source(tmp_path, moves)
    with pytest.raises(SourceError, match=r"(?s)at 10 Hz.*to 20 Hz.*not follow action 0.*dataset.fps=10.*--resample"):
        add_source(workspace, slow, {"fps": 10})
    assert not catalog_rows(workspace)
    foresightil(workspace.root, "add", slow, "--fps", "10", "--resample")
    add_source(workspace, slow, {})
    assert [row.frames for row in catalog_rows(workspace)] == [119] * 5
    with pytest.raises(SourceError, match="--resample"):
        add_source(workspace, slow, {}, resample=False)


def test_a_later_change_of_rate_is_refused_too(tmp_path):
    workspace = new_workspace(tmp_path / "workspace")
    add_source(workspace, source(tmp_path, moves), {"fps": 10})
    before = catalog_rows(workspace)
    assign(workspace.params, ["dataset.fps=5"])
    with pytest.raises(SourceError, match="at 10 Hz, and would be resampled to 5 Hz"):
        catalog_rows(Workspace(workspace.root))
    assign(workspace.params, ["dataset.fps=10"])
    assert catalog_rows(Workspace(workspace.root)) == before


def test_targets_are_resampled_unasked_only_if_a_state_shows_what_they_are(tmp_path):
    workspace = new_workspace(tmp_path / "workspace", "dataset.fps=20")
    slow = write_zarr(tmp_path / "a.zarr", reached(range(3)))
    with pytest.raises(SourceError, match="no state to show"):
        add_source(workspace, slow, {"fps": 10, "state": []})
    assert [each.frames for each in add_source(workspace, slow, {"fps": 10}).episodes] == [27] * 3
