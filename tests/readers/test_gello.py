import pickle
import tarfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from helpers import REPOSITORY
from painted import number_in, painted, read_source

from foresightil.errors import BrokenEpisodeError, SourceError
from foresightil.sources.gello.plain_pickle import load_fields


def step(number):
    return {
        "wrist_rgb": painted(number)[..., ::-1].copy()[..., ::-1],  # the driver's view of a BGR frame
        "wrist_depth": np.zeros((32, 48, 1), np.uint16),
        "joint_positions": np.full(7, number, float),
        "joint_velocities": np.zeros(7),
        "gripper_position": np.float64(0.5),
        "control": np.full(7, number + 0.5),
    }


def write_episode(folder, colon=":", steps=12):
    """It passes midnight, and one step falls on a whole second."""
    folder.mkdir(parents=True)
    times = [datetime(2025, 1, 31, 23, 59, 59, 500_000) + timedelta(seconds=number / 10) for number in range(steps)]
    files = [folder / f"{time.isoformat().replace(':', colon)}.pkl" for time in times]
    for number, file in enumerate(files):
        file.write_bytes(pickle.dumps(step(number)))
    return files


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("colon", [":", "\uf03a", "_", "-", ""])
def test_a_step_is_a_row_at_the_time_in_its_name(tmp_path, colon):
    write_episode(tmp_path / "0131_235959", colon)
    source = read_source(tmp_path)
    [episode], mapping = source.episodes, source.mapping
    assert (mapping.cameras, mapping.state, mapping.action) == (["wrist_rgb"], ["joint_positions"], ["control"])
    assert (source.robot.fps, episode.findings) == (10, [])
    [pictures] = episode.pictures.values()
    assert [*map(number_in, pictures)] == episode.state[:, 0].tolist() == list(range(12))
    assert (episode.action == episode.state + 0.5).all()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_and_plain_values_load_in_every_protocol(tmp_path, protocol):
    cube = np.arange(24.0).reshape(2, 3, 4)
    values = {
        **{"c": cube, "fortran": cube.T, "turned": cube.transpose(1, 2, 0), "strided": cube[:, ::2]},
        **{"big": cube.astype(">i2"), "empty": np.zeros((0, 3)), "lone": np.array(3), "words": np.array(["ab"])},
        **{"scalar": np.float32(1.5), "flag": np.True_, "plain": [None, "a", b"", b"\xff", {1}, 2j, bytearray(2)]},
    }
    (path := tmp_path / "step.pkl").write_bytes(pickle.dumps(values, protocol))
    np.testing.assert_equal(load_fields(path), values)


def test_numpy_1_names_its_modules_differently(tmp_path):
    (path := tmp_path / "step.pkl").write_bytes(pickle.dumps(step(3), 2).replace(b"numpy._core", b"numpy.core"))
    np.testing.assert_equal(load_fields(path), step(3))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.array([None]), "an array of type O"),
        (np.zeros(1, [("a", "O")]), "an array of type V"),
        (Call(np.ndarray, ((1,), "O", b"12345678")), "damaged"),
        (Call(np.load, ("other.npy",)), "numpy.load"),
        (Call(bytearray, (10**12,)), "damaged"),
    ],
)
def test_nothing_else_loads(tmp_path, value, cause):
    (path := tmp_path / "step.pkl").write_bytes(pickle.dumps({"control": value}))
    with pytest.raises(BrokenEpisodeError, match=cause):
        load_fields(path)


def test_a_bad_step_costs_only_its_episode(tmp_path):
    source, marker = tmp_path / "source", tmp_path / "ran"
    _, code, cut, lacking, link = (write_episode(source / str(number)) for number in range(5))
    for file in code:
        file.write_bytes(pickle.dumps(step(0) | {"extra": Call(Path.touch, (marker,))}))
    cut[-1].write_bytes(cut[-1].read_bytes()[:-20])
    lacking[4].write_bytes(pickle.dumps(step(4) | {"control": None}))
    link[0].symlink_to(link[0].rename(tmp_path / "outside"))
    causes = [episode.broken for episode in read_source(source).episodes]
    assert causes[0] is None and not marker.exists()
    expected = ["only numpy arrays", "cut off", "control has 0 of 7 values at step 4", "leads out"]
    assert all(part in cause for part, cause in zip(expected, causes[1:], strict=True)), causes


def test_other_pickles_are_not_recordings(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(step(0)))
    (tmp_path / "2025-01-31T10:00:00.pkl").write_bytes(pickle.dumps({"loss": 1}))
    with pytest.raises(SourceError, match="not in a format"):
        read_source(tmp_path)


def test_a_real_recording_without_a_fixed_rate(tmp_path):
    if not (sample := REPOSITORY.parent / "shared/data/gello-xarm5.tar.gz").exists():
        pytest.skip("the GELLO sample is not beside this checkout")
    with tarfile.open(sample) as archive:
        archive.extractall(tmp_path, filter="data")
    source = read_source(tmp_path)
    assert [episode.broken for episode in source.episodes] == [None, None]
    assert (source.robot.state_size, source.robot.action_size, source.robot.cameras) == (5, 5, {})
