import numpy as np
import pytest
import torch
from helpers import new_workspace, reaching, run_in_process, write_zarr
from hypothesis import given
from hypothesis import strategies as st
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from foresightil.errors import ForesightError
from foresightil.files import replacing_folder
from foresightil.pipeline.intake import add_source
from foresightil.store import lerobot_dataset
from foresightil.store.arrays import Arrays, write_arrays
from foresightil.store.latents import interpolate, observed_frames


def numbered(episode, frames):
    """Each frame's colour, state and action say which frame it is."""
    number = np.arange(frames)
    colours = np.stack([number * 8, np.full(frames, episode * 30), np.full(frames, 200)], axis=1).astype(np.uint8)
    return {
        "front": np.tile(colours[:, None, None], (1, 31, 45, 1)),
        "wrist": np.tile(colours[:, None, None, ::-1], (1, 16, 16, 1)),
        "state": np.stack([number, np.full(frames, episode)], axis=1).astype("f4"),
        "action": (100 * episode + number).astype("f4"),
    }


def test_stock_lerobot_reads_every_frame_on_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_dataset, "EPISODES_PER_TABLE", 3)
    workspace = new_workspace(tmp_path / "workspace", "dataset.held_out=0.0")
    recorded = [numbered(episode, 12 + 2 * episode) for episode in range(7)]
    add_source(workspace, write_zarr(tmp_path / "a.zarr", recorded[:4]), {"fps": 30}, task="<b>stack</b>")
    add_source(workspace, write_zarr(tmp_path / "b.zarr", recorded[4:]), {}, task="pour")
    run_in_process(workspace, last="convert")

    root, windows = workspace.data / "lerobot", {"action": [0, 1 / 30]}
    dataset = LeRobotDataset("local/numbered", root=root, delta_timestamps=windows, video_backend="pyav")
    assert (dataset.num_episodes, len(dataset), dataset.fps) == (7, 126, 30)
    for row in (dataset[index] for index in range(len(dataset))):
        frame, episode = row["observation.state"].long().tolist()
        last = 11 + 2 * episode
        assert row["frame_index"] == frame
        assert row["task"] == ("<b>stack</b>" if episode < 4 else "pour")
        assert row["action"].flatten().tolist() == [100 * episode + frame, 100 * episode + min(frame + 1, last)]
        colour = torch.tensor([frame * 8, episode * 30, 200.0])
        assert torch.allclose(255 * row["observation.images.front"].mean((1, 2)), colour, atol=3)
        assert torch.allclose(255 * row["observation.images.wrist"].mean((1, 2)), colour.flip(0), atol=3)
    pixels = np.concatenate([each["front"][:, 0, 0] for each in recorded]) / 255
    assert np.allclose(dataset.meta.stats["observation.images.front"]["mean"].ravel(), pixels.mean(0), atol=0.003)
    assert np.allclose(dataset.meta.stats["observation.images.front"]["std"].ravel(), pixels.std(0), atol=0.003)


def test_an_episodes_features_do_not_depend_on_its_company(tmp_path):
    recorded, stores = [reaching(seed, frames=12, cameras={"img": (32, 32)}) for seed in range(9)], []
    for name, episodes in {"few": recorded[:7], "more": recorded[::-1]}.items():
        workspace = new_workspace(tmp_path / name, "features.backbone.size=32", "dataset.held_out=0.0")
        add_source(workspace, write_zarr(tmp_path / f"{name}.zarr", episodes), {"fps": 10})
        run_in_process(workspace, last="features")
        stores.append(
            {at.relative_to(workspace.store): Arrays(at).read_all() for at in workspace.store.glob("features/*/*")}
        )
    assert len(stores[0]) == 7
    for entry, arrays in stores[0].items():
        np.testing.assert_equal(arrays, stores[1][entry])


@pytest.mark.parametrize("damage", [lambda chunk: chunk.unlink(), lambda chunk: chunk.write_bytes(b"0" * 40)])
def test_a_lost_chunk_is_never_read_as_zeros(tmp_path, damage):
    write_arrays(tmp_path / "a", [{"values": np.arange(100.0)}])
    damage(tmp_path / "a/values/c/0")
    with pytest.raises(ForesightError, match="damaged"):
        Arrays(tmp_path / "a").read_all()


def test_a_failed_write_leaves_the_last_output(tmp_path):
    with replacing_folder(tmp_path / "out") as draft:
        (draft / "file").write_text("first")
    with pytest.raises(RuntimeError), replacing_folder(tmp_path / "out") as draft:
        (draft / "file").write_text("second")
        raise RuntimeError
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/file").read_text() == "first"


@given(st.sets(st.integers(1, 60), max_size=10))
def test_interpolation_restores_a_straight_line(later):
    frames = np.array([0, *sorted(later)])
    values = interpolate(frames, 3.0 * frames[:, None])
    assert np.allclose(values[:, 0], 3 * np.arange(frames[-1] + 1))
    assert np.flatnonzero(observed_frames(frames)).tolist() == frames.tolist()
