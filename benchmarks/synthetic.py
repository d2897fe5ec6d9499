"""Made-up recordings, as ALOHA files: a textured scene that pans, a block that moves, and sensor noise."""

from functools import cache
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

FPS = 30
JOINTS = 14
NOISE_PATTERNS = 7


def write_episodes(folder: Path, numbers: range, frames: int, size: tuple[int, int], cameras: int = 1) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        rng = np.random.default_rng(number)
        path = np.sin(np.arange(frames + 1)[:, None] * rng.uniform(0.01, 0.05, JOINTS) + rng.uniform(0, 6, JOINTS))
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file.attrs["fps"] = FPS
            file["observations/qpos"], file["action"] = path[:-1].astype("f4"), path[1:].astype("f4")
            for camera in range(cameras):
                file[f"observations/images/camera_{camera}"] = _film(path[:-1, 4 * camera :][:, :4], size)


def _film(places: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    (height, width), (scene, noise) = size, _scene(size)
    pictures = np.empty((len(places), *size, 3), np.uint8)
    for number, (top, left, row, column) in enumerate((places + 1) / 8 * [height, width, 3 * height, 3 * width]):
        pictures[number] = scene[int(top) :, int(left) :][:height, :width]
        pictures[number, int(row) :, int(column) :][: height // 6, : height // 6] = 200, 60, 40
        pictures[number] += noise[number % NOISE_PATTERNS]
    return pictures


@cache
def _scene(size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    rng, larger = np.random.default_rng(0), (2 * size[1], 2 * size[0])
    layers = [Image.fromarray(rng.integers(0, top, (side, side, 3), np.uint8)) for side, top in ((12, 170), (90, 60))]
    scene = sum(np.asarray(layer.resize(larger, Image.Resampling.BILINEAR)) for layer in layers)
    return scene, rng.integers(0, 5, (NOISE_PATTERNS, *size, 3), np.uint8)
