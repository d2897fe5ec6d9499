import json
import shutil

import h5py
import numpy as np
import pytest
from painted import number_in, painted, read_source, write_mp4

from foresightil.errors import SourceError
from foresightil.sources.source import Source

STEPS = np.arange(10)
ACTION = ["action/joint_velocity", "action/gripper_position"]
CAMERAS = ("wrist_image_left", "exterior_image_1_left", "exterior_image_2_left")


def write(folder, serials=("30", "10", "20"), frames=10, skipped=(), **attributes):
    """The wrist camera's serial comes first. Each camera's frames count from 50 times its place."""
    for place, serial in enumerate(serials):
        write_mp4(folder / f"recordings/MP4/{serial}.mp4", [painted(50 * place + n) for n in range(frames)], fps=60)
    with h5py.File(folder / "trajectory.h5", "w") as file:
        file.attrs.update({"current_task": "fold the towel", "success": True, "failure": False} | attributes)
        for place, serial in enumerate(serials):
            file[f"observation/camera_type/{serial}"] = np.full(10, min(place, 1))
        for key in ("observation/robot_state/joint_positions", "action/joint_position", "action/joint_velocity"):
            file[key] = np.repeat(STEPS[:, None], 7, axis=1).astype(float)
        file["observation/robot_state/gripper_position"] = file["action/gripper_position"] = STEPS / 10
        file["action/robot_state/joint_positions"] = np.zeros((10, 7))
        file["observation/timestamp/control/step_start"] = 1_690_000_000_000 + 69 * STEPS
        file["observation/timestamp/skip_action"] = np.isin(STEPS, skipped)
    return folder


def first_numbers(episode):
    return [number_in(episode.pictures[f"observation.images.{name}"][0]) for name in CAMERAS]


def test_rows_set_the_rate_and_a_video_may_be_a_frame_short(tmp_path):
    write(tmp_path, frames=9)
    shutil.copy(tmp_path / "recordings/MP4/10.mp4", tmp_path / "recordings/MP4/10-stereo.mp4")
    source = read_source(tmp_path, action=ACTION)
    (episode,) = source.episodes
    assert (source.robot.fps, source.robot.state_size, len(source.robot.cameras)) == (15, 8, 3)
    wrist = [number_in(picture) for picture in episode.pictures["observation.images.wrist_image_left"]]
    assert wrist == episode.state[:, 0].tolist() == episode.action[:, 0].tolist() == list(range(9))
    assert (episode.task, episode.succeeded, episode.operator) == ("fold the towel", True, None)


def test_the_action_space_is_asked(tmp_path):
    with pytest.raises(SourceError, match=r"--action from: .*action/joint_velocity \(7 values\)") as refusal:
        read_source(write(tmp_path))
    assert "action/robot_state" not in str(refusal.value)
    vectors = Source(tmp_path).episodes[0].read().vectors
    assert [key for key, vector in vectors.items() if vector.per_step] == ["action/joint_velocity"]


def test_cameras_have_the_same_names_whatever_their_serials(tmp_path):
    write(tmp_path / "a")
    write(tmp_path / "b", serials=("5", "7", "6"))
    metadata = {"wrist_cam_serial": "5", "ext1_cam_serial": "7", "ext2_cam_serial": "6"}
    (tmp_path / "b/metadata_lab+1+2023.json").write_text(json.dumps(metadata))
    assert [first_numbers(each) for each in read_source(tmp_path, action=ACTION).episodes] == [[0, 50, 100]] * 2


def test_failures_and_pauses_are_not_to_be_imitated(tmp_path):
    write(tmp_path / "failure/2023-07-07/a", serials=["1"])
    write(tmp_path / "success/2023-07-07/b", serials=["1"], success=False, failure=True)
    write(tmp_path / "success/2023-07-07/c", serials=["1"], skipped=[0, 4, 5])
    episodes = read_source(tmp_path, action=ACTION).episodes
    assert [each.succeeded for each in episodes] == [False, False, True]
    assert (episodes[2].frames, episodes[2].operator) == (10, [(1, 4), (6, 10)])


def test_both_eyes_in_one_video_give_the_left(tmp_path):
    eyes = [np.hstack([painted(step, (36, 64)), painted(99, (36, 64))]) for step in STEPS]
    write_mp4(write(tmp_path, serials=["1"]) / "recordings/MP4/1.mp4", eyes)
    (pictures,) = read_source(tmp_path, action=ACTION).episodes[0].pictures.values()
    assert [number_in(picture) for picture in pictures] == STEPS.tolist()


def test_recordings_that_were_never_exported_are_refused_with_the_cause(tmp_path):
    (write(tmp_path, serials=["1"]) / "recordings/SVO").mkdir()
    (tmp_path / "recordings/MP4/1.mp4").rename(tmp_path / "recordings/SVO/1.svo")
    with pytest.raises(SourceError, match="only as an SVO file"):
        read_source(tmp_path, action=ACTION)


def test_broken_episodes_are_set_aside(tmp_path):
    whole, _, lost, cut, linked = (
        write(tmp_path / "source" / name, serials=["1"], frames=5 if name == "b" else 10) for name in "abcde"
    )
    (lost / "recordings/MP4/1.mp4").unlink()
    (cut / "trajectory.h5").write_bytes((whole / "trajectory.h5").read_bytes()[:3000])
    (linked / "trajectory.h5").symlink_to((linked / "trajectory.h5").rename(tmp_path / "outside.h5"))
    first, *rest = read_source(tmp_path / "source", action=ACTION).episodes
    assert not first.broken
    for episode, cause in zip(rest, ["too short", "1.mp4 is missing", "cut off", "leads out"], strict=True):
        assert cause in episode.broken
