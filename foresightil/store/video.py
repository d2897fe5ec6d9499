"""H.264 through PyAV, which brings its own FFmpeg."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

CODEC = "h264"
# Full colour resolution: the controller sees live frames, so training should see nearly the same ones.
PIXEL_FORMAT = "yuv444p"
KEYFRAME_INTERVAL = 10


def write_video(
    path: Path, frames: Iterable[np.ndarray], fps: float, crf: int, pixel_format: str = PIXEL_FORMAT
) -> None:
    # One thread, because x264's output depends on how many it has.
    options = {"crf": str(crf), "preset": "veryfast", "g": str(KEYFRAME_INTERVAL), "bf": "0", "threads": "1"}
    with av.open(path, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=Fraction(fps).limit_denominator(1001), options=options)
        stream.pix_fmt = pixel_format
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")))
        container.mux(stream.encode())


def read_video(path: Path, wanted: Iterable[int]) -> Iterator[np.ndarray]:
    """The RGB frames with these numbers, in order."""
    numbers = set(wanted)
    with av.open(path) as container:
        for number, frame in enumerate(container.decode(video=0)):
            if number in numbers:
                yield frame.to_ndarray(format="rgb24")
