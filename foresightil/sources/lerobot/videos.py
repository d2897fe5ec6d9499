"""Which frames of a LeRobot video are an episode's, and which of them goes with each row."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.clock import SHORT_SECONDS, SHORT_SHARE, interval, same_rate
from foresightil.sources.lerobot.layout import Layout, is_shared
from foresightil.sources.lerobot.tables import require_content
from foresightil.sources.pictures import VideoFile
from foresightil.sources.streams import Camera


@dataclass(frozen=True)
class Clip:
    """An episode's part of a video, in seconds from its first frame."""

    file: str
    start: float = 0
    end: float = np.inf


class Videos:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._meta = layout, layout.meta
        is_undescribed = not (self._meta.episodes or self._meta.damaged)
        self._counted = {key: self._count_off(key) for key in layout.cameras if is_undescribed}

    def clip(self, episode: int, key: str) -> Clip | None:
        if not (file := self._layout.video(episode, key)):
            return self._counted.get(key, {}).get(episode)
        start, end = (self._meta.claim(episode, f"videos/{key}/{edge}_timestamp") for edge in ("from", "to"))
        if start is None:
            return None if is_shared(file) else Clip(file)
        if end is None and (length := self._meta.claim(episode, "length")) and self._meta.fps:
            end = start + length / self._meta.fps
        return Clip(file, start, np.inf if end is None else end)

    def why_missing(self, episode: int, key: str) -> str:
        numbers = self._meta.file(episode, f"videos/{key}")
        if self._layout.video(episode, key) or (not numbers and self._layout.shared_videos(key)):
            damaged = "".join(f" ({name} is cut off or damaged)" for name in self._meta.damaged[:1])
            return f"meta/episodes does not say where it is in the videos of {key}{damaged}"
        if numbers:
            name = f"videos/{key}/chunk-{numbers[0]:03d}/file-{numbers[1]:03d}.mp4"
        else:
            name = f"videos/chunk-{episode // 1000:03d}/{key}/episode_{episode:06d}.mp4"
        self._layout.path(name)  # a link that leads elsewhere is another cause
        return f"the video {name} is missing"

    def camera(self, clip: Clip, times: np.ndarray | None, may_outlast: bool) -> tuple[Camera, int]:
        """The camera for rows at `times`, and how many frames the clip has.

        LeRobot shows with each row the frame at its timestamp. But equal counts say more than any clock, for other
        tools start their timestamps late or write another rate into the video. What fits neither way is left a
        frame for each row, and so is found too short or too long.
        """
        video = self._video(clip.file)
        clock = video.times - video.times[:1]
        # Half a frame early, since these times are sums of floats.
        slack = min(interval(clock), 1) / 2
        first, stop = np.searchsorted(clock, [clip.start - slack, clip.end - slack]).tolist()
        shown, as_rows = clock[first:stop] - clip.start, (video.camera(first, stop), stop - first)
        if times is None or len(shown) == len(times) or min(len(shown), len(times)) < 2:
            return as_rows
        step, surplus = interval(shown), shown[-1] - times[-1]
        if not (np.isfinite(step + interval(times)) and (np.diff(times) >= 0).all()) or times[0] < -step / 2:
            return as_rows
        if same_rate(step, interval(times)):
            fits = surplus > -step / 2 and (may_outlast or surplus < 1.5 * step)
        else:
            fits = abs(len(shown) - len(times)) > 1 and surplus < max(SHORT_SECONDS, SHORT_SHARE * times[-1])
        if not fits or times[0] > shown[-1]:
            return as_rows
        picks = np.searchsorted(shown, times - step / 2).clip(max=len(shown) - 1)
        used = slice(picks[0], picks[-1] + 1)
        own_times = None if (np.diff(picks) == 1).all() else shown[used]
        return video.camera(first + used.start, first + used.stop, own_times), len(shown)

    def _video(self, file: str) -> VideoFile:
        path = self._layout.path(file)
        return VideoFile(require_content(path) if path.is_file() else path)

    def _count_off(self, key: str) -> dict[int, Clip]:
        """Without meta/episodes, the clips follow from the rows: if every video ends just where an episode does."""
        try:
            videos = {file: self._video(file).times for file in self._layout.shared_videos(key)}
            lengths = {int(each): len(self._layout.rows(each)) for each in self._layout.places} if videos else {}
        except BrokenEpisodeError, ValueError:
            return {}
        ends = list(accumulate(map(len, videos.values())))
        if not ends or ends[-1] != sum(lengths.values()) or not {*ends} <= {*accumulate(lengths.values())}:
            return {}
        clips, waiting = {}, iter(lengths.items())
        for file, times in videos.items():
            at, edges = 0, np.append(times - times[:1], np.inf)
            while at < len(times):
                episode, length = next(waiting)
                clips[episode] = Clip(file, float(edges[at]), float(edges[at := at + length]))
        return clips
