import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot_files import (
    LENGTHS,
    ROWS,
    TOP,
    VECTOR,
    WRIST,
    aligned,
    cut,
    edit_table,
    film,
    stamps,
    table,
    whole,
    write_v2,
)
from painted import painted, read_source

from foresightil.errors import SourceError
from foresightil.params_file import recipe_settings
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.intake import add_source
from foresightil.sources.lerobot import tables
from foresightil.sources.listed import REENCODED
from foresightil.store.catalog import build_catalog
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace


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
