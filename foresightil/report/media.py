"""Pictures and videos as data URIs, so that the page is one file."""

import base64
import io
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from markupsafe import Markup
from PIL import Image

from foresightil.store.video import Encoding, write_video

CAMERAS_SHOWN = 3
GAP = 4
TALLEST = 2
"""Times its width. Any odder picture is squeezed, so that no shape of camera can make the page large."""


def embedded(content: bytes, kind: str) -> Markup:
    return Markup("data:{};base64,{}").format(kind, base64.b64encode(content).decode())


def still(pixels: np.ndarray) -> Markup:
    Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", quality=90, method=2)
    return embedded(file.getvalue(), "image/webp")


def video(frames: Iterable[np.ndarray], fps: float) -> Markup:
    first = next(rest := iter(frames))
    height, width = (side + side % 2 for side in first.shape[:2])
    with tempfile.TemporaryDirectory() as folder:
        # 4:2:0 is what every browser can show.
        encoding = Encoding((height, width), "yuv420p", crf=27, preset="veryfast")
        write_video(path := Path(folder, "video.mp4"), chain([first], rest), fps, encoding)
        return embedded(path.read_bytes(), "video/mp4")


def resized(pixels: np.ndarray, width: int, like: Sequence[int] | None = None) -> np.ndarray:
    """In its own proportions, or in those of the height and width `like`."""
    tall, wide = (like or pixels.shape)[:2]
    height = int(np.clip(round(width * tall / wide), 1, TALLEST * width))
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))


def joined(pictures: Sequence[np.ndarray], across: bool = False) -> np.ndarray:
    """One below another or side by side, on white."""
    sizes, axis = np.array([picture.shape for picture in pictures]), int(across)
    ends, shape = (sizes[:, axis] + GAP).cumsum(), sizes.max(0)
    shape[axis] = ends[-1] - GAP
    canvas = np.full(shape, 255, np.uint8)
    for picture, start in zip(pictures, [0, *ends[:-1]], strict=True):
        free = canvas[:, start:] if across else canvas[start:]
        free[: picture.shape[0], : picture.shape[1]] = picture
    return canvas
