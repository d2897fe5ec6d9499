import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import REPOSITORY
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from painted import number_in, painted, read_source, write_mp4
from PIL import Image

from foresightil.errors import SourceError
from foresightil.params_file import recipe_settings
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.intake import add_source
from foresightil.sources.lerobot import tables
from foresightil.sources.listed import REENCODED
from foresightil.sources.source import Source
from foresightil.store.catalog import build_catalog
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

SAMPLES = REPOSITORY.parent / "shared/data"
TOP, WRIST, ROWS = "observation.images.top", "observation.images.wrist", 12
LENGTHS = [7, 11, 8, 10, 9]
VECTOR = {"dtype": "float32", "shape": (2,), "names": ["x", "y"]}


def record(dataset, episodes):
    for episode in episodes:
        for row in range(LENGTHS[episode]):
            values = np.float32([(number := 40 * episode + row), row])
            frame = {TOP: painted(number), WRIST: painted(number), "observation.state": values, "action": values + 1}
            dataset.add_frame(frame | {"intervention": np.array([2 <= row < 5]), "task": f"task {episode % 2}"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """From LeRobot's own writer: three episodes, and in `after` two more from a resumed recording."""
    root, encoder = tmp_path_factory.mktemp("lerobot"), RGBEncoderConfig(vcodec="h264", crf=18)
    picture = {"shape": (32, 48, 3), "names": ["height", "width", "channels"]}
    features = {TOP: picture | {"dtype": "video"}, WRIST: picture | {"dtype": "image"}}
    features |= {"observation.state": VECTOR, "action": VECTOR}
    features["intervention"] = {"dtype": "bool", "shape": (1,), "names": None}
    record(LeRobotDataset.create("test/painted", 30, features, root / "after", rgb_encoder=encoder), range(3))
    shutil.copytree(root / "after", root / "before")
    record(LeRobotDataset.resume("test/painted", root=root / "after", rgb_encoder=encoder), range(3, 5))
    return root


@pytest.fixture
def v3(recorded, tmp_path):
    return shutil.copytree(recorded / "after", tmp_path / "v3")


@pytest.fixture
def v2(tmp_path):
    return write_v2(tmp_path / "v2")


def write_v2(root, episodes=3):
    (root / "meta").mkdir(parents=True, exist_ok=True)
    (root / "data/chunk-000").mkdir(parents=True, exist_ok=True)
    for episode in (each for each in range(episodes) if not table(root, each).exists()):
        values = [[40.0 * episode + row, row] for row in range(ROWS)]
        columns = {"observation.state": values, "action": values, "timestamp": np.arange(ROWS, dtype="f4") / 10}
        columns |= {"frame_index": range(ROWS), "episode_index": [episode] * ROWS, "task_index": [episode] * ROWS}
        pq.write_table(pa.table(columns | {"next.done": [False] * ROWS}), table(root, episode))
        film(root, episode, range(ROWS))
    info = {"codebase_version": "v2.1", "fps": 10, "total_episodes": episodes, "chunks_size": 1000}
    info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    info["video_path"] = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    info["features"] = {TOP: {"dtype": "video"}, "observation.state": VECTOR, "action": VECTOR}
    (root / "meta/info.json").write_text(json.dumps(info))
    for name, lines in {
        "episodes": [{"episode_index": each, "length": ROWS, "tasks": [f"listed {each}"]} for each in range(episodes)],
        "tasks": [{"task_index": each, "task": f"task {each}"} for each in range(episodes)],
    }.items():
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return root


def table(root, episode):
    return root / f"data/chunk-000/episode_{episode:06d}.parquet"


def video(root, episode, key=TOP):
    return root / f"videos/chunk-000/{key}/episode_{episode:06d}.mp4"


def film(root, episode, rows, fps=10, key=TOP):
    write_mp4(video(root, episode, key), [painted(40 * episode + row) for row in rows], fps)


def edit_info(root, features=(), **values):
    info = json.loads((path := root / "meta/info.json").read_text())
    path.write_text(json.dumps(info | values | {"features": info["features"] | dict(features)}))


def edit_table(path, columns):
    """None drops a column."""
    edited = pq.read_table(path).to_pydict() | columns
    pq.write_table(pa.table({key: values for key, values in edited.items() if values is not None}), path)


def cut(path):
    path.write_bytes(path.read_bytes()[:-200])


def png(number):
    Image.fromarray(painted(number)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def aligned(root, **options):
    """The episodes, once each usable one has shown the picture of its own row in every row."""
    episodes = read_source(root, **options).episodes
    for episode in (each for each in episodes if not each.broken):
        assert episode.pictures
        for pictures in episode.pictures.values():
            assert [*map(number_in, pictures)] == episode.state[:, 0].tolist()
    return episodes


def whole(root, **options):
    episodes = aligned(root, **options)
    assert [each.broken for each in episodes] == [None] * len(episodes)
    return episodes


def stamps(root):
    return {found.name: found.stamp() for found in Source(root).episodes}


def test_what_lerobot_writes_comes_back_row_for_row(v3):
    episodes, robot = whole(v3), read_source(v3).robot
    assert [(each.name, each.frames) for each in episodes] == [(str(n), rows) for n, rows in enumerate(LENGTHS)]
    assert [each.task for each in episodes] == ["task 0", "task 1", "task 0", "task 1", "task 0"]
    assert all(each.operator == [(2, 5)] and not each.findings for each in episodes)
    assert (episodes[1].action == episodes[1].state + 1).all()
    assert (robot.fps, list(robot.cameras), robot.state_names) == (30, [TOP, WRIST], ("x", "y"))


@pytest.mark.parametrize("error", [-1e-3, 1e-3])
def test_clips_are_cut_in_spite_of_rounding(v3, error):
    for path in v3.glob("meta/episodes/*/*"):
        keys = [f"videos/{TOP}/{edge}_timestamp" for edge in ("from", "to")]
        edit_table(path, {key: pq.read_table(path)[key].to_numpy() + error for key in keys})
    assert [each.frames for each in whole(v3)] == LENGTHS


@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
def test_a_row_group_that_episodes_share_is_read_once_if_it_is_small(v3, monkeypatch, kept_bytes):
    for path in v3.glob("data/*/*"):
        edit_table(path, {})
    streamed, stream = [], tables.Table.stream
    monkeypatch.setattr(tables, "KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(tables.Table, "stream", lambda *given: streamed.append(given) or stream(*given))
    assert len(whole(v3)) == 5
    assert ([key for _, _, key in streamed].count(WRIST) == 2) == bool(kept_bytes)


@pytest.mark.parametrize(
    ("damaged", "names"),
    [
        (["data"], ["3", "4"]),
        (["meta/episodes"], ["3", "4"]),
        (["data", "meta/episodes"], ["data/chunk-000/file-001.parquet"]),
    ],
)
def test_a_crashed_recording_costs_only_its_own_episodes(v3, damaged, names):
    for folder in damaged:
        cut(max((v3 / folder).rglob("file-*")))
    episodes = aligned(v3)
    assert [each.name for each in episodes if not each.broken] == ["0", "1", "2"]
    assert [each.name for each in episodes if "cut off or damaged" in (each.broken or "")] == names


def test_a_shared_video_that_is_cut_off_keeps_the_episodes_before_the_cut(v3):
    cut(max(v3.rglob("*.mp4")))
    assert [bool(each.broken) for each in aligned(v3)] == [False] * 4 + [True]


def test_without_episode_metadata_clips_are_counted_off_only_if_they_add_up(v3):
    shutil.rmtree(v3 / "meta/episodes")
    assert [each.frames for each in whole(v3)] == LENGTHS
    (v3 / "data/chunk-000/file-000.parquet").unlink()
    with pytest.raises(SourceError, match="meta/episodes does not say where"):
        read_source(v3, cameras=[TOP])


def test_without_index_columns_the_metadata_cuts_the_rows(v3):
    for path in v3.glob("data/*/*"):
        edit_table(path, dict.fromkeys(["index", "frame_index", "episode_index", "timestamp", "task_index"]))
    assert [(each.frames, each.task) for each in whole(v3)] == [(n, f"task {i % 2}") for i, n in enumerate(LENGTHS)]


def test_files_left_from_an_earlier_upload_are_passed_over(v3, v2):
    shutil.copy(table(v2, 0), v3 / "data/chunk-000")
    shutil.copy(v3 / "data/chunk-000/file-001.parquet", v3 / "data/chunk-000/file-002.parquet")
    assert [each.frames for each in whole(v3)] == LENGTHS


def test_appending_leaves_the_earlier_episodes_unread(recorded, v2, tmp_path):
    before = stamps(v3 := shutil.copytree(recorded / "before", tmp_path / "v3"))
    for path in (recorded / "after").rglob("*.*"):
        copy = v3 / path.relative_to(recorded / "after")
        if path.is_file() and not (copy.exists() and copy.read_bytes() == path.read_bytes()):
            shutil.copy(path, copy)
    assert before.items() < stamps(v3).items()

    before = stamps(v2)
    assert before.items() < stamps(write_v2(v2, 5)).items()
    (tasks := v2 / "meta/tasks.jsonl").write_text(tasks.read_text().replace("task 1", "reworded"))
    film(v2, 2, range(ROWS))
    assert [name for name, stamp in before.items() if stamps(v2)[name] != stamp] == ["1", "2"]


def test_an_exclusion_follows_its_episode_through_lerobots_editor(v3, tmp_path):
    workspace = Workspace.create(tmp_path / "workspace", recipe_settings("robot"))
    added = add_source(workspace, v3, {})
    exclude_episodes(workspace, [f"{added.label}:2"], "dropped the cup")
    delete_episodes(LeRobotDataset("test/painted", root=v3), [1], tmp_path / "edited")
    shutil.rmtree(v3)
    (tmp_path / "edited").rename(v3)

    for before, after in zip([added.episodes[0], *added.episodes[2:]], whole(v3), strict=True):
        assert before.trace == after.trace and before.distance(after) < REENCODED / 2
    rows = sorted((row.name, row.frames, row.excluded) for row in build_catalog(SourceList(workspace)).rows)
    assert rows == [("0", 7, None), ("1", 8, "dropped the cup"), ("2", 10, None), ("3", 9, None)]


@pytest.mark.parametrize("template", ["videos/{episode_index:03d}.mp4", "{video_key.__class__}", "../{0}", None])
def test_wrong_path_templates_do_not_matter(v2, template):
    edit_info(v2, video_path=template, data_path=template)
    assert [(each.task, each.operator, each.findings) for each in whole(v2)][1] == ("task 1", None, [])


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
