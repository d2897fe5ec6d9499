"""What video compression does to the latent: training sees compressed frames, and the controller live ones.

uv run python benchmarks/codec.py PUSHT_BUNDLE
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from foresightil import Controller
from foresightil.models.encoder import VISUAL_SPREAD
from foresightil.sim.recording import record_episodes
from foresightil.store.video import Encoding, read_video, write_video


def main(bundle: str) -> None:
    encoder = Controller.from_pretrained(bundle, device="cpu").bundle.encoder
    frames = np.concatenate([episode["image"] for episode in record_episodes("pusht", 4, 0, False, 2)])

    def visual(pixels: np.ndarray) -> torch.Tensor:
        return encoder([torch.from_numpy(pixels)], torch.zeros(len(pixels), 2))[..., encoder.layout.scene]

    live = visual(frames)
    print("pixels   crf   bytes a frame   change in the latent, as a share of its spread")
    with tempfile.TemporaryDirectory() as folder:
        for pixel_format, crf in [("yuv420p", 30), ("yuv420p", 10), *(("yuv444p", crf) for crf in (30, 18, 10, 0))]:
            write_video(path := Path(folder, "video.mp4"), frames, 10, Encoding(frames.shape[1:3], pixel_format, crf))
            change = (visual(np.stack(list(read_video(path, range(len(frames)))))) - live).square().mean().sqrt()
            print(f"{pixel_format}  {crf:3}   {path.stat().st_size / len(frames):13.0f}   {change / VISUAL_SPREAD:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
