"""The dataset that `convert` writes, in the hands of LeRobot and of `datasets`."""

import json

import datasets
import h5py
import numpy as np
import pytest
from helpers import new_workspace, run_in_process, shell
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from painted import number_in, painted, read_source

from foresightil import workers
from foresightil.bundle.checkpoint import hash_made
from foresightil.pipeline.intake import add_source

CAMERA = "observation.images.top"


def write_aloha(folder, numbers, fps, size):
    """Two seconds each. The first state value is the frame's number, and the second its episode's."""
    folder.mkdir()
    for number in numbers:
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            frames = np.arange(2 * fps)
            file.attrs.update(fps=fps, task=f"task {number % 2}")
            file["observations/qpos"] = file["action"] = np.stack([frames, np.full(2 * fps, number)], 1).astype("f4")
            file["observations/images/top"] = [painted(frame, size) for frame in frames]
    return folder


def converted(root, *assignments):
    workspace = new_workspace(root / "workspace", *assignments)
    add_source(workspace, write_aloha(root / "first", [1, 2], 10, (32, 48)), {})
    add_source(workspace, write_aloha(root / "faster and larger", [3], 30, (64, 96)), {})
    add_source(workspace, write_aloha(root / "slower", [4], 5, (32, 48)), {})
    run_in_process(workspace, last="convert")
    return workspace.data / "lerobot"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("dataset"))


def test_painted_numbers_stay_on_their_rows_through_resampling_and_resizing(dataset):
    stock, seen = LeRobotDataset("local/painted", root=dataset, video_backend="pyav"), {}
    for row in (stock[index] for index in range(len(stock))):
        frame, episode = row["observation.state"].long().tolist()
        assert row[CAMERA].shape == (3, 32, 48)
        assert number_in((255 * row[CAMERA]).permute(1, 2, 0).numpy()) == frame == row["action"][0]
        assert row["task"] == f"task {episode % 2}"
        seen.setdefault(episode, []).append(frame)
    assert seen == {1: [*range(20)], 2: [*range(20)], 3: [*range(0, 60, 3)], 4: [n // 2 for n in range(19)]}


def test_datasets_loads_the_tables_and_the_statistics_are_theirs(dataset, tmp_path):
    def load(folder):
        return datasets.load_dataset("parquet", data_dir=str(dataset / folder), split="train", cache_dir=str(tmp_path))

    table, stats = load("data"), json.loads((dataset / "meta/stats.json").read_text())
    assert stats.keys() == json.loads((dataset / "meta/info.json").read_text())["features"].keys()
    for key in table.column_names:
        values = np.array(table[key][:], float).reshape(len(table), -1)
        for name, figure in {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std, "q50": np.median}.items():
            assert np.allclose(stats[key][name], figure(values, axis=0)), (key, name)
    assert sum(load("meta/episodes")["length"]) == len(table) == stats[CAMERA]["count"][0]


def test_lerobot_train_trains_on_it(dataset, tmp_path):
    options = {
        "dataset": {"repo_id": "local/painted", "root": dataset, "video_backend": "pyav"},
        "policy": {"type": "act", "device": "cpu", "push_to_hub": "false", "pretrained_backbone_weights": "null"}
        | {"dim_model": 32, "dim_feedforward": 32, "n_encoder_layers": 1, "chunk_size": 4, "n_action_steps": 4},
    }
    arguments = [f"--{part}.{key}={value}" for part, values in options.items() for key, value in values.items()]
    shell(tmp_path, "lerobot-train", *arguments, "--steps=2", "--batch_size=4", "--num_workers=0", "--output_dir=out")
    assert list(tmp_path.glob("out/checkpoints/*/pretrained_model/model.safetensors"))


def test_worker_processes_make_the_same_dataset(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "MANY", 2)
    assert hash_made(converted(tmp_path)) == hash_made(dataset)


def test_our_own_dataset_is_a_source_too(dataset):
    for episode in read_source(dataset).episodes:
        assert [*map(number_in, episode.pictures[CAMERA])] == episode.state[:, 0].tolist()
