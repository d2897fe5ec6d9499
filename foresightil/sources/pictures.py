"""Pictures from arrays, still images and video files."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.streams import Camera, Picture

MAX_SIDE = 4096
# FFmpeg would otherwise follow a playlist that is named like a video.
_CONFINED = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "none"}


def require_size(height: int, width: int) -> tuple[int, int]:
    if not 0 < min(height, width) <= max(height, width) <= MAX_SIDE:
        raise BrokenEpisodeError(f"its pictures are {height} x {width}, and the limit is {MAX_SIDE} pixels a side")
    return int(height), int(width)


def as_bytes(pixels: np.ndarray, key: str, white: int | None = None) -> np.ndarray:
    """Frames as uint8. Floats run from 0 to `white`, which is 1 or 255; without it, these frames alone decide."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if not (low >= 0 and high <= 255):
        raise BrokenEpisodeError(f"{key} holds values from {low} to {high}, which are not pixels")
    if pixels.dtype.kind != "f":
        return pixels.astype(np.uint8)
    if (white or white_level(high)) == 1:
        pixels = (pixels.clip(max=1) if high > 1 else pixels) * 255
    return np.rint(pixels, out=np.empty(pixels.shape, np.uint8), casting="unsafe")


def white_level(brightest: float) -> int:
    """Push-T's floats run to 255. Those that stay near 1 run to 1, which resizing can overshoot."""
    return 1 if brightest < 2 else 255


def decode_still(data: bytes) -> np.ndarray:
    """A JPEG or PNG as RGB. Bytes after its end are ignored."""
    try:
        with Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image:
            require_size(image.height, image.width)
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except OSError:
        raise BrokenEpisodeError("one of its pictures is not a whole JPEG or PNG") from None


def as_rgb(picture: Picture) -> np.ndarray:
    return picture if isinstance(picture, np.ndarray) else picture.to_ndarray(format="rgb24")


def repeated(pictures: Iterable[Picture], uses: np.ndarray) -> Iterator[Picture]:
    """Each picture as many times as rows use it, which may be none."""
    for picture, count in zip(pictures, uses.tolist(), strict=True):
        yield from [picture] * count


class VideoFile:
    """A video's real size and frame times, found without decoding it."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise BrokenEpisodeError(f"the video {path.name} is missing")
        self.path, stat = path, path.stat()
        self.size, self._stamps, self.times = _index(path, stat.st_size, stat.st_ctime_ns)

    def camera(self, first: int = 0, stop: int | None = None, times: np.ndarray | None = None) -> Camera:
        """Frames `first` to `stop`: one for each row, or at `times` on the recording's clock."""
        stamps = self._stamps[first:stop]
        return Camera(size=self.size, count=len(stamps), read=partial(self._decode, stamps), times=times)

    def _decode(self, stamps: np.ndarray) -> Iterator[Picture]:
        done = 0
        if not len(stamps):
            return
        with _opened(self.path) as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_count = 1  # episodes are read side by side
            stream.codec_context.options = {"err_detect": "explode"}  # or damage is painted over
            if stamps[0] != self._stamps[0]:
                container.seek(int(stamps[0]), stream=stream)
            for frame in container.decode(stream):
                if frame.pts is not None and frame.pts < stamps[0]:
                    continue
                if frame.is_corrupt or frame.pts not in (None, stamps[done]):
                    break
                yield frame
                if (done := done + 1) == len(stamps):
                    return
        raise BrokenEpisodeError(f"the video {self.path.name} is damaged at frame {done}")


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        with path.open("rb") as file, av.open(file, "r", container_options=_CONFINED) as container:
            if not container.streams.video:
                raise BrokenEpisodeError(f"{path.name} holds no video")
            yield container
    except av.FFmpegError as error:
        raise BrokenEpisodeError(f"the video {path.name} is cut off or damaged ({error.strerror})") from None


@lru_cache(32)  # many episodes may share one file
def _index(path: Path, *_version: int) -> tuple[tuple[int, int], np.ndarray, np.ndarray]:
    with _opened(path) as container:
        stream = container.streams.video[0]
        packets = (each for each in container.demux(stream) if each.size and not (each.is_discard or each.is_corrupt))
        stamps = np.sort(np.array([each.dts if each.pts is None else each.pts for each in packets], np.int64))
        return require_size(stream.height, stream.width), stamps, stamps * float(stream.time_base or 0)
