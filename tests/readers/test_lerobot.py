import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from lerobot_files import (
    ROWS,
    SAMPLES,
    TOP,
    WRIST,
    aligned,
    cut,
    edit_info,
    edit_table,
    film,
    png,
    stamps,
    table,
    video,
    whole,
    write_v2,
)
from painted import painted, read_source

from foresightil.errors import SourceError
from foresightil.sources.source import Source


@pytest.fixture
def v2(tmp_path):
    return write_v2(tmp_path / "v2")


@pytest.mark.parametrize("template", ["videos/{episode_index:03d}.mp4", "{video_key.__class__}", "../{0}", None])
def test_wrong_path_templates_do_not_matter(v2, template):
    edit_info(v2, video_path=template, data_path=template)
    assert [(each.task, each.operator, each.findings) for each in whole(v2)][1] == ("task 1", None, [])


def test_a_success_column_says_nothing_until_it_is_true_somewhere(v2):
    assert [each.succeeded for each in whole(v2)] == [None] * 3
    for episode in range(2):
        edit_table(table(v2, episode), {"next.success": [False] * ROWS})
    assert [each.succeeded for each in whole(v2)] == [None] * 3
    before = stamps(v2)
    edit_table(table(v2, 1), {"next.success": [row == ROWS - 2 for row in range(ROWS)]})
    assert [each.succeeded for each in whole(v2)] == [False, True, None]
    assert [name for name, stamp in stamps(v2).items() if stamp != before[name]] == ["0", "1"]


def test_a_true_template_finds_videos_in_other_places(v2):
    for episode in range(3):
        video(v2, episode).rename(v2 / f"videos/{TOP}_episode_{episode:06d}.mp4")
    edit_info(v2, video_path="videos/{video_key}_episode_{episode_index:06d}.mp4")
    assert len(whole(v2)) == 3


def test_the_files_say_which_cameras_there_are(v2):
    depth = {"dtype": "video", "info": {"video.is_depth_map": True}}
    edit_info(v2, {"observation.images.gone": {"dtype": "video"}, "observation.images.range": depth})
    for episode in range(3):
        film(v2, episode, range(ROWS), key=WRIST)
    film(v2, 0, range(ROWS), key="observation.images.leftover")
    first = whole(v2)[0]
    assert list(first.pictures) == [TOP, WRIST]
    assert first.findings == [
        f"{WRIST} has pictures and is not in info.json",
        "observation.images.gone is declared and not used: "
        "the video videos/chunk-000/observation.images.gone/episode_000000.mp4 is missing",
    ]


def test_with_no_video_it_is_refused_unless_no_camera_is_wanted(v2):
    shutil.rmtree(v2 / "videos")
    with pytest.raises(SourceError, match=rf"{TOP}/episode_000000\.mp4 is missing"):
        read_source(v2)
    assert [each.frames for each in read_source(v2, cameras=[]).episodes] == [ROWS] * 3


def test_an_episode_without_its_table_is_gone_and_one_without_its_video_is_broken(v2):
    table(v2, 0).unlink()
    video(v2, 2).unlink()
    first, second = aligned(v2)
    assert (first.name, first.findings) == ("1", ["info.json miscounts the episodes: 3 declared, 2 found"])
    assert second.broken == f"the video videos/chunk-000/{TOP}/episode_000002.mp4 is missing"


def test_metadata_may_be_missing_half_written_or_from_windows(v2):
    for path in (v2 / "meta").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (tasks := v2 / "meta/tasks.jsonl").write_bytes(tasks.read_bytes()[:-9])
    assert [each.task for each in whole(v2)] == ["task 0", "task 1", "listed 2"]
    for path in v2.glob("meta/*.jsonl"):
        path.unlink()
    assert [each.task for each in whole(v2)] == [None] * 3


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"motors": ["a", "b"]}, ("a", "b")),
        ([["a", "b"]], ("a", "b")),
        ({"b": 1, "a": 0}, ("a", "b")),
        (["state"], None),
        (None, None),
    ],
)
def test_names_are_used_if_they_fit_the_real_width(v2, names, expected):
    edit_info(v2, {"observation.state": {"dtype": "int8", "shape": [9], "names": names}})
    assert read_source(v2).robot.state_names == expected


def test_other_usual_keys_are_settled_and_a_split_state_is_asked_about(v2):
    values = [[float(row), 0] for row in range(ROWS)]
    renamed = {"observation.state": None, "action": None, "actions": values, "state": values, "effort": values}
    for episode in range(3):
        edit_table(table(v2, episode), renamed | {"annotation.human.validity": [1] * ROWS})
    mapping = read_source(v2).mapping
    assert (mapping.state, mapping.action) == (["state"], ["actions"])
    for episode in range(3):
        edit_table(table(v2, episode), {"state": None, "effort": None, "state.left": values, "state.right": values})
    with pytest.raises(SourceError, match=r"from: state.left \(2 values\), state.right [^,]*\. "):
        read_source(v2)


@pytest.mark.parametrize(
    ("times", "frames", "fps", "finding"),
    [
        (np.arange(1, 13) / 10, range(12), 10, None),
        (np.arange(12) / 10, range(12), 60, None),
        (np.arange(12) / 10, range(13), 5, None),
        (np.arange(1, 13) / 10, [30, *range(12)], 10, None),
        (np.zeros(12), range(12), 10, "timestamps stand still"),
        (np.arange(12) * 100, range(12), 10, "not in seconds"),
        (np.arange(12) / 10, range(20), 10, "20 frames for 12 rows"),
        (np.arange(3, 15) / 10, [30, 30, 30, *range(15)], 10, "18 frames for 12 rows"),
        (np.arange(12) / 10, [n // 3 if n % 3 == 0 else 30 for n in range(36)], 30, "36 frames for 12 rows"),
    ],
)
def test_frames_go_with_rows_by_count_or_else_by_timestamp(v2, times, frames, fps, finding):
    edit_table(table(v2, 1), {"timestamp": times.astype("f4")})
    film(v2, 1, frames, fps)
    episode = whole(v2)[1]
    assert episode.frames == ROWS
    assert [finding in each for each in episode.findings] == [True] * bool(finding)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda root: film(root, 1, range(8)), "too short: 8 frames for 12 rows"),
        (lambda root: film(root, 1, range(16), fps=60), "too short"),
        (lambda root: film(root, 1, range(16), fps=3), "too long"),
        (lambda root: pq.write_table(pq.read_table(table(root, 1))[:6], table(root, 1)), "too long"),
        (lambda root: edit_table(table(root, 1), {"timestamp": np.arange(12)[::-1] / 10}), "time runs backwards"),
        (lambda root: edit_table(table(root, 1), {"action": [[0.0, 1.0]] * 11 + [None]}), "action is empty"),
        (lambda root: edit_table(table(root, 1), {"action": [[0.0, None]] * 12}), "action is NaN"),
        (lambda root: cut(table(root, 1)), "episode_000001.parquet is cut off"),
        (lambda root: video(root, 1).write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    ],
)
def test_a_broken_episode_is_set_aside_with_its_reason(v2, damage, reason):
    damage(v2)
    first, second, third = aligned(v2)
    assert not first.broken and reason in second.broken and not third.broken


@pytest.mark.parametrize("kept", ["embedded", "beside", "named", "channels first"])
def test_still_pictures(v2, kept):
    shutil.rmtree(v2 / "videos")
    edit_info(v2, {TOP: {"dtype": "image", "shape": [3, 99, 99]}})
    for episode in range(3):
        numbers = range(40 * episode, 40 * episode + ROWS)
        folder = f"images/{TOP}/episode_{episode:06d}" if kept == "beside" else "pictures"
        (v2 / folder).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            (v2 / folder / f"frame_{number}.png").write_bytes(png(number))
        column = {
            "embedded": [{"bytes": png(number), "path": "gone.png"} for number in numbers],
            "named": [{"bytes": None, "path": f"{folder}/frame_{number}.png"} for number in numbers],
            "channels first": [painted(number, (4, 8)).transpose(2, 0, 1).tolist() for number in numbers],
        }
        edit_table(table(v2, episode), {TOP: column.get(kept)})
    assert [each.frames for each in whole(v2)] == [ROWS] * 3


def test_nothing_outside_the_dataset_is_read(v2, tmp_path):
    video(v2, 0).rename(tmp_path / "outside.mp4")
    video(v2, 0).symlink_to(tmp_path / "outside.mp4")
    video(v2, 1).unlink()
    (tmp_path / "outside.png").write_bytes(png(0))
    edit_table(table(v2, 1), {TOP: [{"bytes": None, "path": "../outside.png"}] * ROWS})
    (v2 / "videos/loop").symlink_to(v2)
    assert ["leads out of the source" in (each.broken or "") for each in aligned(v2)] == [True, True, False]


@pytest.mark.parametrize(("version", "remedy"), [("v1.6", "convert_dataset_v1_to_v2"), ("v4.0", "update ForesightIL")])
def test_other_versions_are_refused_with_what_to_do(v2, version, remedy):
    edit_info(v2, codebase_version=version)
    with pytest.raises(SourceError, match=f"format {version}.*{remedy}"):
        read_source(v2)


@pytest.mark.skipif(not SAMPLES.exists(), reason="other people's sample datasets are not on this machine")
@pytest.mark.parametrize(
    ("name", "episodes", "frames", "cameras", "absent"),
    [
        ("v20-gr1", 5, 2096, 1, 1),
        ("v21-dobot", 5, 530, 1, 0),
        ("v21-koch-no-video", 5, 1217, 0, 3),
        ("v30-so101-still", 6, 1782, 1, 0),
    ],
)
def test_real_samples(name, episodes, frames, cameras, absent):
    recordings = [found.read() for found in Source(SAMPLES / f"lerobot-{name}").episodes]
    assert (len(recordings), sum(len(each.times) for each in recordings)) == (episodes, frames)
    for each in recordings:
        assert (each.state, each.action, len(each.absent)) == (["observation.state"], ["action"], absent)
        assert [(camera.count, camera.times) for camera in each.cameras.values()] == [(len(each.times), None)] * cameras
        assert each.task and not each.findings
