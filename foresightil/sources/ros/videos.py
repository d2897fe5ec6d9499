"""Videos beside a bag. A video's own clock starts anywhere, so one counts only if each frame's time is recorded."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.pictures import VideoFile
from foresightil.sources.ros.topics import Bag, Topic
from foresightil.sources.streams import Camera

type Inside = Callable[[Path], Path]


def video_files(folder: Path) -> list[Path]:
    found = [*folder.glob("*.mp4"), *folder.glob("videos/**/*.mp4")]
    return sorted(path for path in found if not path.name.startswith("."))


def times_file(video: Path) -> Path:
    return video.with_name(f"{video.stem}_timestamps.parquet")


def videos_beside(bag: Bag, folder: Path, videos: list[Path], inside: Inside) -> dict[str, Callable[[], Camera]]:
    """ROBOTIS' recorders note each frame in a message of the bag or, later, in a table beside the video."""
    notes = {folder / topic.first.video_file_path: topic for topic in bag.topics.values() if topic.frames}
    cameras: dict[str, Callable[[], Camera]] = {
        video.stem: partial(_from_table, bag, video, inside) for video in videos if video not in notes
    }
    for video, topic in notes.items():
        cameras[topic.channel.topic.removesuffix("/metadata")] = partial(_from_notes, bag, topic, video, inside)
    return cameras


def _from_notes(bag: Bag, topic: Topic, video: Path, inside: Inside) -> Camera:
    if topic.fault:
        raise BrokenEpisodeError(topic.fault)
    return _timed(inside(video), np.array(topic.frames), bag.times(topic.channel.topic, topic.logged, topic.stamps))


def _from_table(bag: Bag, video: Path, inside: Inside) -> Camera:
    if not inside(path := times_file(video)).is_file():
        raise BrokenEpisodeError(f"nothing says when each frame of {video.name} was taken")
    import pyarrow.parquet as pq  # late: it is slow to load, and few bags need it

    try:
        table = pq.ParquetFile(path).read()
        frames, logged, stamps = (table[key].to_numpy() for key in ("frame_index", "recv_ns", "header_stamp_ns"))
    except KeyError, ValueError, OSError:
        raise BrokenEpisodeError(f"{path.name} is damaged, or lacks frame_index, recv_ns or header_stamp_ns") from None
    return _timed(inside(video), frames, bag.times(video.stem, logged, stamps))


def _timed(path: Path, frames: np.ndarray, times: np.ndarray) -> Camera:
    video = VideoFile(path)
    # A frame more or less could be anywhere, and would shift all that follow.
    if not np.array_equal(frames, np.arange(len(video.times))):
        raise BrokenEpisodeError(f"the {len(video.times)} frames of {path.name} do not match its {len(frames)} times")
    return video.camera(times=times)
