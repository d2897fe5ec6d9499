"""A bag's pictures: raw, compressed one by one, or the packets of a video."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any

import av
import numpy as np
from PIL import Image

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.pictures import decode_still, require_size
from foresightil.sources.ros.messages import RAW, decoder
from foresightil.sources.ros.storage import messages
from foresightil.sources.ros.topics import Bag, Topic
from foresightil.sources.streams import Camera, Picture

# Bytes for each pixel, and which of them are red, green and blue.
INTERLEAVED = {
    "rgb8": (3, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "8uc3": (3, [2, 1, 0]),
    "rgba8": (4, [0, 1, 2]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0, 0, 0]),
    "8uc1": (1, [0, 0, 0]),
}
YUV = {"yuv422": "uyvy422", "uyvy": "uyvy422", "yuv422_yuy2": "yuyv422", "yuyv": "yuyv422"}
BAYER = ("bayer_rggb8", "bayer_bggr8", "bayer_gbrg8", "bayer_grbg8")
CODECS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
_DEPTH = re.compile(r"16[us]c1|32[fs]c1|64fc1|mono16|compresseddepth")


def bag_camera(bag: Bag, topic: Topic) -> Camera | None:
    """None for depth, which is not a camera's view."""
    name, first, is_raw = topic.channel.topic, topic.first, topic.channel.type in RAW
    layout = "" if first is None else (first.encoding if is_raw else first.format).lower()
    if _DEPTH.search(layout):
        return None
    if topic.fault:
        raise BrokenEpisodeError(topic.fault)
    times, decoded = bag.times(name, topic.logged, topic.stamps), partial(_decoded, bag, name)
    if not is_raw and layout in CODECS:
        return _video(name, CODECS[layout], decoded, times)
    if not is_raw and _is_deep_png(bytes(first.data)):
        return None
    convert = _raw if is_raw else _still
    picture = convert(first)
    size = picture.shape[:2] if isinstance(picture, np.ndarray) else (picture.height, picture.width)
    # Publishers that start from RGB and do not say what they compressed are known to do it either way.
    unsure = layout == "8uc3" or (layout.startswith("rgb") and not is_raw and not re.search("; .* (bgr|rgb)", layout))
    return Camera(
        size=size, count=len(times), read=lambda: map(convert, decoded()), times=times, colours_known=not unsure
    )


def _decoded(bag: Bag, name: str) -> Iterator[Any]:
    decoder_of = cache(decoder)
    return (decode(each.payload) for each in messages(bag.paths, name) if (decode := decoder_of(each.channel)))


def _is_deep_png(data: bytes) -> bool:
    with suppress(OSError), Image.open(io.BytesIO(data), formats=["PNG"]) as image:
        return image.mode.startswith("I")
    return False


def _still(message: Any) -> np.ndarray:
    picture = decode_still(bytes(message.data))
    # The format names the order in which OpenCV was handed the pixels, and OpenCV takes any for BGR.
    return np.ascontiguousarray(picture[..., ::-1]) if "compressed rgb" in message.format else picture


def _raw(message: Any) -> Picture:
    encoding, (height, width) = message.encoding.lower(), require_size(message.height, message.width)
    if encoding not in (*INTERLEAVED, *YUV, *BAYER):
        raise BrokenEpisodeError(f"its pixels are in the encoding {message.encoding!r}, which is not read")
    depth, colours = INTERLEAVED.get(encoding, (2 if encoding in YUV else 1, None))
    data, step = np.frombuffer(message.data, np.uint8), message.step or width * depth
    if step < width * depth or len(data) < height * step:
        raise BrokenEpisodeError(f"a picture of {height} x {width} in {encoding} has only {len(data)} bytes")
    rows = data[: height * step].reshape(height, step)[:, : width * depth]
    if colours:
        return rows.reshape(height, width, depth).take(colours, axis=2)
    frame = av.VideoFrame(width, height, YUV.get(encoding, encoding))
    frame.planes[0].update(np.pad(rows, [(0, 0), (0, frame.planes[0].line_size - width * depth)]).tobytes())
    return frame.reformat(format="yuv422p" if encoding in YUV else "rgb24")


def _video(name: str, codec: str, decoded: Callable[[], Iterator[Any]], times: np.ndarray) -> Camera:
    if (first := next(_frames(name, codec, decoded), None)) is None:
        raise BrokenEpisodeError(f"the video of {name} has no key frame")
    size, times = require_size(first.height, first.width), times[first.pts :]
    return Camera(size=size, count=len(times), read=partial(_frames, name, codec, decoded), times=times)


def _frames(name: str, codec: str, decoded: Callable[[], Iterator[Any]]) -> Iterator[av.VideoFrame]:
    """From the first key frame, since recording may start between two. A frame's `pts` is its message's number."""
    context: Any = av.CodecContext.create(codec, "r")
    context.thread_count, context.options = 1, {"err_detect": "explode"}
    expected = None
    for number, message in enumerate(chain(decoded(), [None])):
        packet = None if message is None else av.Packet(bytes(message.data) or b"\0")  # an empty one ends the video
        if packet is not None:
            packet.pts = number
        try:
            frames = context.decode(packet)
        except av.FFmpegError:
            if expected is None:
                continue
            raise BrokenEpisodeError(f"the video of {name} is damaged at frame {number}") from None
        for frame in frames:
            if expected is None and not frame.key_frame:
                continue
            if frame.is_corrupt or expected not in (None, frame.pts):
                raise BrokenEpisodeError(f"the video of {name} is damaged or out of order at frame {number}")
            expected = frame.pts + 1
            yield frame
