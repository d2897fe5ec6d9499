"""H.264 through PyAV, which brings its own FFmpeg."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from foresightil.errors import DamagedError
from foresightil.sources.pictures import as_rgb
from foresightil.sources.streams import Picture

CODEC = "h264"
KEYFRAME_INTERVAL = 10
LARGE_SIDE = 240
# FFmpeg's numbers for no stated colour space and for BT.601, which is how an untagged video is read back.
PLAIN_COLOUR_SPACES, FULL_RANGE = (2, 5, 6), 2


@dataclass(frozen=True)
class Encoding:
    size: tuple[int, int]
    pixel_format: str
    crf: int
    preset: str = "ultrafast"

    @classmethod
    def suiting(cls, size: tuple[int, int], crf: int | None) -> Self:
        """The controller sees live frames, so training must see nearly the same ones once they are shrunk for it.

        Shrinking a large frame hides coarse colour and noise; a small one has nowhere to hide them.
        """
        large = min(size) >= LARGE_SIDE
        halves = large and not (size[0] % 2 or size[1] % 2)
        return cls(size, "yuv420p" if halves else "yuv444p", (22 if large else 10) if crf is None else crf)


def write_video(path: Path, pictures: Iterable[Picture], fps: float, encoding: Encoding) -> None:
    rate, reformatter = Fraction(fps).limit_denominator(1001), VideoReformatter()
    # One thread, because x264's output depends on how many it has.
    options = {"crf": encoding.crf, "preset": encoding.preset, "g": KEYFRAME_INTERVAL, "bf": 0, "threads": 1}
    height, width = encoding.size
    with av.open(path, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=rate, options={k: str(v) for k, v in options.items()})
        stream.height, stream.width, stream.pix_fmt = height, width, encoding.pixel_format
        tick = 1 / rate
        for number, picture in enumerate(pictures):
            frame = _as_frame(picture)
            method = "BILINEAR" if (frame.height, frame.width) == encoding.size else "AREA"
            frame = reformatter.reformat(frame, width, height, encoding.pixel_format, interpolation=method)
            # A decoded frame still carries its place and type in the video that it came from.
            frame.pts, frame.time_base, frame.pict_type = number, tick, av.video.frame.PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def read_video(path: Path, wanted: Iterable[int]) -> Iterator[np.ndarray]:
    """The RGB frames with these numbers, in order."""
    numbers, reformatter = set(wanted), VideoReformatter()
    with _opened(path) as container:
        for number, frame in enumerate(container.decode(video=0)):
            if number in numbers:
                numbers.remove(number)
                yield reformatter.reformat(frame, format="rgb24").to_ndarray()
    if numbers:
        raise DamagedError(f"{path} is cut short.")


def read_frames(path: Path, wanted: Iterable[int]) -> Iterator[np.ndarray]:
    """A few RGB frames, in any order, without decoding those between."""
    with _opened(path) as container:
        stream, reformatter = container.streams.video[0], VideoReformatter()
        assert stream.average_rate and stream.time_base
        ticks = 1 / (stream.average_rate * stream.time_base)
        for number in wanted:
            container.seek(round(number * ticks), stream=stream)
            frames = (frame for frame in container.decode(stream) if (frame.pts or 0) > (number - 0.5) * ticks)
            if (frame := next(frames, None)) is None:
                raise DamagedError(f"{path} is cut short.")
            yield reformatter.reformat(frame, format="rgb24").to_ndarray()


@contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    try:
        with av.open(path) as container:
            container.streams.video[0].codec_context.options = {"err_detect": "explode"}
            yield container
    except av.FFmpegError as error:
        raise DamagedError(f"{path} is damaged ({error.strerror}).") from None


def _as_frame(picture: Picture) -> av.VideoFrame:
    if isinstance(picture, av.VideoFrame):
        plain = picture.colorspace in PLAIN_COLOUR_SPACES and picture.color_range != FULL_RANGE
        if plain and picture.format.name in ("yuv420p", "yuv444p"):
            return picture
    return av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(as_rgb(picture)), format="rgb24")
