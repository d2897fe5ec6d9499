"""Conversion against LeRobot's own writer, at 96 px and at 480 x 640, from the same files and at the same quality.

uv run python benchmarks/convert.py

LeRobot is given our codec settings, which are far faster than its own default, and is timed at the fastest of its
ways to run them. Each side is timed as a whole command, and again without loading its libraries.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from itertools import islice
from pathlib import Path

import av
import h5py
import numpy as np
from measuring import seconds
from synthetic import FPS, JOINTS, write_episodes

from foresightil.store.video import KEYFRAME_INTERVAL, Encoding

CASES = {"96 px": (100, 150, (96, 96)), "480 x 640": (12, 300, (480, 640))}
PICTURES, KEY = "observations/images/camera_0", "observation.images.camera_0"
TRIAL_SHARE = 0.1
WAYS = [
    {"streaming_encoding": True, "encoder_threads": threads, "video_files_size_in_mb": megabytes}
    for threads in (1, 2)
    for megabytes in (1, None)
] + [{"image_writer_threads": 4}]


def lerobot_writes(files: list[Path], target: Path, size: tuple[int, int], way: dict[str, object]) -> float:
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    began, ours = time.perf_counter(), Encoding.suiting(size, None)
    vector = {"dtype": "float32", "shape": (JOINTS,), "names": None}
    camera = {"dtype": "video", "shape": (*size, 3), "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create(
        "local/benchmark",
        FPS,
        {"observation.state": vector, "action": vector, KEY: camera},
        root=target,
        rgb_encoder=RGBEncoderConfig("h264", ours.pixel_format, KEYFRAME_INTERVAL, ours.crf, ours.preset),
        encoder_drop_on_full=False,
        metadata_buffer_size=1000,
        **way,
    )
    for path in files:
        with h5py.File(path) as file:
            rows = zip(file["observations/qpos"][:], file["action"][:], file[PICTURES][:], strict=True)
        for state, action, picture in rows:
            dataset.add_frame({"observation.state": state, "action": action, KEY: picture, "task": "default"})
        dataset.save_episode()
    dataset.finalize()
    return time.perf_counter() - began


def we_write(source: Path, root: Path) -> float:
    from foresightil.params_file import recipe_settings
    from foresightil.pipeline.driver import run_pipeline
    from foresightil.pipeline.intake import add_source
    from foresightil.workspace import Workspace

    import_module("dvc.repo")
    workspace, began = Workspace.create(root, recipe_settings("robot")), time.perf_counter()
    add_source(workspace, source, {})
    run_pipeline(workspace, "convert")
    return time.perf_counter() - began


def quality(dataset: Path, files: list[Path]) -> str:
    """Of the start of the first file's episode, in whichever video that is."""
    videos, errors = list(dataset.glob("videos/**/*.mp4")), []
    with h5py.File(files[0]) as file:
        recorded = file[PICTURES][:20].astype("f4")
    for path in videos:
        with av.open(path) as video:
            seen = [frame.to_ndarray(format="rgb24") for frame in islice(video.decode(video=0), 20)]
        errors.append(((recorded - np.stack(seen)) ** 2).mean())
    error = min(errors)
    return f"{10 * np.log10(255**2 / error):.1f} dB, {sum(path.stat().st_size for path in videos) / 1e6:.0f} MB"


def compare(title: str, folder: Path) -> None:
    episodes, frames, size = CASES[title]
    write_episodes(source := folder / "source", range(episodes), frames, size)
    os.sync()  # or whoever runs first pays for writing the source
    files, trial = sorted(source.iterdir()), max(2, int(TRIAL_SHARE * episodes))
    trials = [lerobot_writes(files[:trial], folder / f"trial-{n}", size, way) for n, way in enumerate(WAYS)]
    fastest = int(np.argmin(trials))

    began = time.perf_counter()
    command = [sys.executable, __file__, "--peer", title, str(folder), str(fastest)]
    peer_alone = float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])
    peer_whole = time.perf_counter() - began
    seconds(folder, "init", "ours")
    whole = seconds(folder / "ours", "add", source) + seconds(folder / "ours", "run", "convert")
    alone = we_write(source, folder / "again")

    print(f"{title}: {episodes} episodes of {frames} frames. LeRobot's fastest way: {WAYS[fastest]}")
    print(f"  LeRobot: {quality(folder / 'peer', files)}; ours: {quality(folder / 'ours/data/lerobot', files)}")
    for how, theirs, ours in (("as commands", peer_whole, whole), ("from Python", peer_alone, alone)):
        rates = f"LeRobot {episodes * frames / theirs:,.0f} frames/s, ours {episodes * frames / ours:,.0f}"
        print(f"  {how}: {rates}; {theirs / ours:.1f} times as fast", flush=True)
    shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    if peer := parser.parse_args().peer:
        files = sorted(Path(peer[1], "source").iterdir())
        print(lerobot_writes(files, Path(peer[1], "peer"), CASES[peer[0]][2], WAYS[int(peer[2])]))
        return
    with tempfile.TemporaryDirectory() as folder:
        for number, title in enumerate(CASES):
            compare(title, Path(folder, str(number)))


if __name__ == "__main__":
    main()
