"""The videos of Diffusion Policy's real-robot recorder: `videos/<episode>/<camera>.mp4`, faster than the rows."""

from pathlib import Path

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.pictures import VideoFile, repeated
from foresightil.sources.streams import Camera

ROUNDING_SECONDS = 1e-4
MAX_HELD_ROWS, MAX_HELD_SHARE = 10, 0.1
"""The tool repeats a video's last frame for up to ten rows, which is too much of a short episode."""
SPARE_SECONDS = 2.0


def camera_name(file_name: str) -> str:
    stem = file_name.removesuffix(".mp4")
    return f"camera_{stem}" if stem.isdigit() else stem


def paired(path: Path, row_times: np.ndarray | None) -> tuple[Camera, list[str]]:
    """A frame for each row, and findings.

    The recorder starts the video and the rows at one moment, and its conversion gives each row the first frame
    that is not before it.
    """
    video, name = VideoFile(path), camera_name(path.name)
    if row_times is None:
        raise BrokenEpisodeError(f"the store has no timestamp in seconds, which pairs the video {path.name} with rows")
    elapsed, frames, findings = row_times - row_times[0], len(video.times), []
    picks = np.searchsorted(video.times, elapsed - ROUNDING_SECONDS)
    # Times that are NaN or run backwards are reported as such, later.
    held = int((picks == frames).sum()) if (np.diff(elapsed) >= 0).all() else 0
    if not frames or held > min(MAX_HELD_ROWS, max(2, MAX_HELD_SHARE * len(picks))):
        raise BrokenEpisodeError(f"the video {path.name} is too short: it ends {held} of {len(picks)} rows early")
    if held > 1:
        findings.append(f"the video of {name} ends early: its last frame stands for {held} rows")
    if (spare := video.times[-1] - elapsed[-1]) > SPARE_SECONDS:
        findings.append(f"the video of {name} may be another episode's: it outlasts the rows by {spare:.1f} s")
    uses = np.bincount(picks.clip(max=frames - 1))
    frames_used = video.camera(stop=len(uses))
    return Camera(size=video.size, count=len(picks), read=lambda: repeated(frames_used.read(), uses)), findings
