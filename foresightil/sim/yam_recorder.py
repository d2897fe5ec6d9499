"""Write an episode as the YAM vendor's recorder does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foresightil.files import write_json
from foresightil.sources.yam.layout import ARMS, RECORDED
from foresightil.sources.yam.reader import FLAG, METADATA
from foresightil.store.video import Encoding, write_video


def write_yam_episode(folder: Path, episode: Mapping[str, np.ndarray], fps: float, metadata: dict[str, Any]) -> None:
    """`episode` has arrays named `action`, `state` and after each camera."""
    folder.mkdir(parents=True)
    states, actions = (np.hsplit(episode[key], len(ARMS)) for key in ("state", "action"))
    for arm, state, action in zip(ARMS, states, actions, strict=True):
        parts = state[:, :-1], state[:, -1:], action[:, :-1], action[:, -1:]
        for pattern, values in zip(RECORDED, parts, strict=True):
            np.save(folder / f"{pattern.format(arm)}.npy", values)
    rows, roles = len(episode["action"]), sorted(episode.keys() - {"state", "action"})
    for role in roles:
        height, width = episode[role].shape[1:3]
        write_video(folder / f"{role}-images-rgb.mp4", episode[role], fps, Encoding.suiting((height, width), None))
        np.save(folder / f"{role}-timestamp.npy", 1000 * np.arange(rows) / fps)
    cameras = [{"role": role, "image_keys": ["rgb"], "fps": fps} for role in roles]
    layout = {"arm_names": ARMS, "control_hz": fps, "num_frames": rows, "cameras": cameras}
    write_json(folder / METADATA, layout | metadata)
    (folder / FLAG).touch()
