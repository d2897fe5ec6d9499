import json

import numpy as np
import pytest
from painted import number_in, painted, read_source, write_mp4

from foresightil.errors import SourceError

ROWS = 20
TOP = "observation.images.top"


def record(folder, first=0, captured=None, roles=("top",)):
    """As the vendor's recorder does: arrays, videos, metadata, and last the flag."""
    folder.mkdir(parents=True)
    rows = first + np.arange(ROWS, dtype=float)[:, None]
    for arm, offset in (("left", 0), ("right", 100)):
        np.save(folder / f"{arm}-joint_pos.npy", np.tile(rows + offset, 6))
        np.save(folder / f"{arm}-gripper_pos.npy", rows / 100)
        np.save(folder / f"action-{arm}-joint.npy", np.tile(rows + offset + 0.5, 6))
        np.save(folder / f"action-{arm}-gripper.npy", rows / 200)
    for role in roles:
        write_mp4(folder / f"{role}-images-rgb.mp4", [painted(first + row) for row in range(ROWS)], fps=60)
        seconds = np.arange(ROWS) / 30 if captured is None else captured
        np.save(folder / f"{role}-timestamp.npy", 1.77e12 + 1000 * seconds)
    cameras = [{"role": role, "image_keys": ["rgb"], "fps": 60} for role in roles]
    metadata = {"task_name": "fold", "arm_names": ["left", "right"], "control_hz": 30.0, "num_frames": ROWS}
    (folder / "metadata.json").write_text(json.dumps(metadata | {"cameras": cameras}))
    (folder / "write_complete.flag").touch()
    return folder


def test_rows_pictures_and_names_line_up_and_an_export_is_not_read_again(tmp_path):
    record(tmp_path / "fold/a", roles=("top", "left"))
    (record(tmp_path / "fold/b", 30, roles=("top", "left")) / "episode.mcap").touch()
    np.save(tmp_path / "fold/statistics.npy", np.ones(3))
    source = read_source(tmp_path)
    assert [episode.name for episode in source.episodes] == ["fold/a", "fold/b"]
    assert source.robot.fps == 30 and len(source.robot.cameras) == 2
    assert source.robot.action_names[5:8] == ("left_joint_5", "left_gripper", "right_joint_0")
    episode = source.episodes[1]
    assert [*map(number_in, episode.pictures[TOP])] == episode.state[:, 0].tolist() == [*range(30, 50)]
    assert episode.action[0, 5:8].tolist() == pytest.approx([30.5, 0.15, 130.5])
    assert episode.task == "fold" and not episode.findings


@pytest.mark.parametrize(
    "frames", [np.r_[:5, 4, 6:20], np.r_[:5, [4] * 6, 11:20], np.r_[:10, [9] * 10]], ids=["beat", "stall", "dead"]
)
def test_a_camera_out_of_step_with_the_loop_neither_repeats_nor_drops_a_row(tmp_path, frames):
    (episode,) = read_source(record(tmp_path / "a", captured=frames / 30)).episodes
    assert episode.state[:, 0].tolist() == [*range(ROWS)] and not episode.findings


def test_the_cameras_clock_shows_a_slow_loop_and_a_pause(tmp_path):
    source = read_source(record(tmp_path / "a", captured=np.r_[:10, 14:24] / 20))
    findings = " ".join(source.episodes[0].findings)
    assert source.robot.fps == 20 and "declared rate" in findings and "dropped frames in the rows: 4" in findings


def test_broken_episodes_are_set_aside_with_their_causes(tmp_path):
    causes = ["never wrote write_complete.flag", "is missing", "not an array of numbers", "backwards", "leads out"]
    folders = [record(tmp_path / f"source/{number}", 20 * number) for number in range(6)]
    for name in ("write_complete.flag", "metadata.json"):
        (folders[0] / name).unlink()
    (folders[1] / "top-images-rgb.mp4").unlink()
    np.save(folders[2] / "left-joint_pos.npy", np.array([{}] * ROWS), allow_pickle=True)
    np.save(folders[3] / "top-timestamp.npy", np.r_[:10, 5:15] * 33.0)
    (folders[4] / "metadata.json").symlink_to((folders[4] / "metadata.json").rename(tmp_path / "outside.json"))
    *broken, whole = read_source(tmp_path / "source").episodes
    assert not whole.broken
    for episode, cause in zip(broken, causes, strict=True):
        assert cause in episode.broken


def test_unrelated_arrays_are_not_an_episode(tmp_path):
    np.save(tmp_path / "weights.npy", np.ones(3))
    (tmp_path / "write_complete.flag").touch()
    with pytest.raises(SourceError, match="not in a format"):
        read_source(tmp_path)
