import io

import h5py
import numpy as np
import pytest
from painted import number_in, painted, read_source
from PIL import Image

from foresightil.errors import SourceError

STEPS = np.arange(8)
JOINTS = np.repeat(STEPS[:, None], 14, axis=1).astype(np.float32)
FRAMES = np.stack([painted(step) for step in STEPS])
CAMERA = "observations/images/cam_high"


def write(path, changes=None, **attributes):
    """A change is an array, or the arguments of `create_dataset`."""
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        arrays = {"observations/qpos": JOINTS, "observations/qvel": -JOINTS, "action": JOINTS, CAMERA: FRAMES}
        for key, array in (arrays | (changes or {})).items():
            file.create_dataset(key, **(array if isinstance(array, dict) else {"data": array}))
    return path


def jpegs():
    """With red and blue swapped, as OpenCV encodes RGB frames."""
    for frame in FRAMES:
        Image.fromarray(frame[..., ::-1]).save(buffer := io.BytesIO(), "JPEG", quality=90)
        yield buffer.getvalue()


def padded(stills):
    return np.stack([np.frombuffer(still.ljust(4000, b"\0"), np.uint8) for still in stills])


def ragged(stills):
    return np.array([np.frombuffer(still, np.uint8) for still in stills], h5py.vlen_dtype(np.uint8))


def numbers(episode):
    return [number_in(picture) for picture in episode.pictures["observation.images.cam_high"]]


def test_only_a_clear_mark_is_an_outcome(tmp_path):
    for number, marks in enumerate([{}, *({"success": mark} for mark in (True, 0, "False", "unknown", np.nan))]):
        write(tmp_path / f"episode_{number}.hdf5", **marks)
    assert [each.succeeded for each in read_source(tmp_path, fps=50).episodes] == [None, True, False, False, None, None]


def test_each_file_is_an_episode_and_only_the_rate_is_asked(tmp_path):
    for number in (2, 10):
        write(tmp_path / f"episode_{number}.hdf5", {"action": JOINTS + number})
    with h5py.File(tmp_path / "calibration.h5", "w") as file:
        file["matrix"] = np.eye(3)
    with pytest.raises(SourceError, match=r"--fps.* 50"):
        read_source(tmp_path)
    first, second = read_source(tmp_path, fps=50).episodes
    assert (first.name, second.name) == ("episode_2.hdf5", "episode_10.hdf5")
    assert numbers(first) == STEPS.tolist()
    assert np.array_equal(first.state, JOINTS) and np.array_equal(first.action, JOINTS + 2)


@pytest.mark.parametrize("stored", [padded, ragged, lambda stills: np.array(list(stills), "S")])
def test_jpegs_are_read_once_their_colour_order_is_given(tmp_path, stored):
    path = write(tmp_path / "episode_0.hdf5", {CAMERA: stored(jpegs()), "compress_len": np.ones((1, 8))}, compress=True)
    with pytest.raises(SourceError, match="--colours"):
        read_source(path, fps=50)
    assert numbers(read_source(path, fps=50, colours="swapped").episodes[0]) == STEPS.tolist()


def test_a_mobile_base_is_part_of_the_action(tmp_path):
    path = write(tmp_path / "episode_0.hdf5", {"base_action": -JOINTS[:, :2]}, fps=30, instruction="wipe the wine")
    (episode,) = read_source(path).episodes
    assert episode.action[3].tolist() == [3] * 14 + [-3] * 2
    assert episode.task == "wipe the wine"


@pytest.mark.parametrize("stamps", [STEPS / 25, 1_700_000_000_000 + 40 * STEPS, 40_000_000 * STEPS[:, None]])
def test_timestamps_give_the_rate(tmp_path, stamps):
    assert read_source(write(tmp_path / "episode_0.hdf5", {"timestamp": stamps})).robot.fps == 25


@pytest.mark.parametrize("stamps", [STEPS, np.float32(1.7e9 + STEPS / 25)])
def test_a_counter_or_a_rounded_clock_gives_no_rate(tmp_path, stamps):
    with pytest.raises(SourceError, match=r"--fps"):
        read_source(write(tmp_path / "episode_0.hdf5", {"timestamp": stamps}))


def test_what_a_stopped_recorder_leaves_is_set_aside(tmp_path):
    write(tmp_path / "0.hdf5")
    write(tmp_path / "1.hdf5", {"action": {"shape": (8, 14), "dtype": "f4"}})
    write(tmp_path / "2.hdf5", {CAMERA: {"shape": FRAMES.shape, "dtype": "u1", "chunks": (1, *FRAMES.shape[1:])}})
    with h5py.File(tmp_path / "2.hdf5", "a") as file:
        file[CAMERA][:5] = FRAMES[:5]
    write(tmp_path / "3.hdf5", dict.fromkeys(["action", "observations/qpos"], JOINTS * (STEPS < 5)[:, None]))
    (tmp_path / "4.hdf5").write_bytes((tmp_path / "0.hdf5").read_bytes()[:9000])
    *stills, last = jpegs()
    write(tmp_path / "5.hdf5", {CAMERA: padded([*stills, last[:-60]])})
    whole, *rest = read_source(tmp_path, fps=50, colours="as-saved").episodes
    assert not whole.broken
    causes = ["action was never written", "not all of cam_high", "zeros from frame 5", "cut off", "not a whole JPEG"]
    for episode, cause in zip(rest, causes, strict=True):
        assert cause in episode.broken


def test_a_missing_compression_plugin_is_named(tmp_path):
    unknown = {"shape": FRAMES.shape, "dtype": "u1", "compression": 32999, "allow_unknown_filter": True}
    with pytest.raises(SourceError, match="filter 32999, which is not installed"):
        read_source(write(tmp_path / "episode_0.hdf5", {CAMERA: unknown}), fps=50)
