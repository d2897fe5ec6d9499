"""LeRobot v2 datasets made from scratch, and ways to spoil a dataset."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import REPOSITORY
from painted import number_in, painted, read_source, write_mp4
from PIL import Image

from foresightil.sources.source import Source

SAMPLES = REPOSITORY.parent / "shared/data"
TOP, WRIST, ROWS = "observation.images.top", "observation.images.wrist", 12
LENGTHS = [7, 11, 8, 10, 9]
VECTOR = {"dtype": "float32", "shape": (2,), "names": ["x", "y"]}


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
