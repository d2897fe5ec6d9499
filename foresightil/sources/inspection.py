"""Read an episode once through: name it by its content, and note what a person should know of it."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from foresightil.sources.episode import Episode
from foresightil.sources.listed import ID_LENGTH, ListedEpisode, Resampled, Span
from foresightil.sources.motion import moving_span, travel, untracked
from foresightil.sources.pictures import as_rgb
from foresightil.sources.streams import Picture

MAX_TASK_LENGTH = 1000
SKETCH_SIDE, SKETCH_AT = 6, (0.1, 0.5, 0.9)
GLIMPSE_SIDE = 64
DARK, UNCHANGED = 12, 6
"""Grey levels: a frame that is nowhere brighter is black, and one that nowhere differs by more is the same."""
FROZEN_SECONDS, FROZEN_TRAVEL = 1.0, 0.2
PLANAR = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p")


def inspect(episode: Episode, name: str, fps: float) -> ListedEpisode:
    digest = _hash_vectors(episode)
    trace = digest.hexdigest()[:ID_LENGTH]
    recording, findings, watches = episode.recording, list(episode.findings), []
    for camera in sorted(episode.picks):
        watches.append(watch := _Watch(episode, camera, digest))
        findings += watch.findings(fps)
    moving = moving_span(episode.state, episode.action)
    if not episode.state.size and (changes := [watch.changing for watch in watches if watch.changing]):
        # A steady velocity command looks like rest, and only the cameras can tell.
        starts, stops = zip(*changes, *[moving] * bool(moving), strict=True)
        moving = min(starts), max(stops)
    if not (travel(episode.state).any() if episode.state.size else moving):
        findings.append("the arm never moves")
    findings += [f"{key} is declared and not used: {why}" for key, why in recording.absent.items()]
    findings += ["marked as a failure by its recorder: it counts as play"] * (recording.succeeded is False)
    values = np.hstack([episode.state, episode.action])
    rate = episode.resampled_from
    return ListedEpisode(
        id=digest.hexdigest()[:ID_LENGTH],
        name=name,
        trace=trace,
        sketch=base64.b64encode(b"".join(watch.sketch for watch in watches)).decode(),
        frames=len(values),
        timing=episode.timing,
        resampled=Resampled(fps=rate, untracked=untracked(episode.state, episode.action)) if rate else None,
        task=(recording.task or "").strip()[:MAX_TASK_LENGTH] or None,
        succeeded=recording.succeeded,
        moving=moving,
        operator=None if episode.operator is None else _spans(episode.operator),
        seen=None if episode.seen is None else _spans(episode.seen),
        ranges=[[float(f"{value:.4g}") for value in edge.tolist()] for edge in (values.min(0), values.max(0))],
        findings=findings,
    )


def _hash_vectors(episode: Episode) -> Any:
    """As recorded, so that an id is the same at every rate. Arrays that share rows count as one."""
    joined = []
    for kind in ("state", "action"):
        parts = [part.values for part in episode.parts if part.track.kind == kind]
        parts = parts or [episode.parts[-1].values[:, :0]]
        joined += [np.hstack(parts)] if len({len(part) for part in parts}) == 1 else parts
    digest = hashlib.sha256("".join(str(values.shape) for values in joined).encode())
    for values in joined:
        digest.update(values.astype("<f4").tobytes())
    return digest


class _Watch:
    """One pass over a camera, which also adds its pixels to `digest`."""

    def __init__(self, episode: Episode, camera: str, digest: Any) -> None:
        self.episode, self.camera, self.sketch = episode, camera, b""
        count = episode.choice.cameras[camera].count
        sketched = [int(share * count) for share in SKETCH_AT]
        dark, scenes, scene, first = np.zeros(count, bool), np.zeros(count, int), -1, None
        for number, picture in enumerate(episode.recorded_pictures(camera)):
            planes, black = _planes(picture)
            for plane in planes:
                digest.update(np.ascontiguousarray(plane).data)
            step = -(-min(planes[0].shape[:2]) // GLIMPSE_SIDE)
            glimpse = planes[0][::step, ::step].astype(np.int16)
            if first is None or abs(glimpse - first).max() > UNCHANGED:
                scene, first, is_dark = scene + 1, glimpse, glimpse.max() <= black + DARK
            dark[number], scenes[number] = is_dark, scene
            if number in sketched:
                small = Image.fromarray(as_rgb(picture)).convert("L").resize((SKETCH_SIDE,) * 2, Image.Resampling.BOX)
                self.sketch += small.tobytes() * sketched.count(number)
        picks = episode.picks[camera]
        self.dark, self.starts = dark[picks], np.flatnonzero(np.diff(scenes[picks], prepend=-1))

    @property
    def changing(self) -> Span | None:
        return (int(self.starts[1]) - 1, int(self.starts[-1]) + 1) if len(self.starts) > 1 else None

    def findings(self, fps: float) -> Iterator[str]:
        frames, state = len(self.dark), self.episode.state if self.episode.state.size else self.episode.action
        if self.dark.any():
            yield f"{self.camera} is black: {self.dark.sum()} of {frames} frames"
        ranges, frozen = travel(state), 0
        for start, stop in zip(self.starts, [*self.starts[1:], frames], strict=True):
            is_held = self.episode.seen is not None and self.episode.seen[start:stop].sum() < 2
            if stop - start >= min(frames, FROZEN_SECONDS * fps) and not (self.dark[start] or is_held):
                moved = (np.ptp(state[start:stop], axis=0) > FROZEN_TRAVEL * ranges)[ranges > 0].any()
                frozen += (stop - start) * (moved or stop - start == frames)
        if frozen:
            yield f"{self.camera} is frozen: {frozen} of {frames} frames"


def _planes(picture: Picture) -> tuple[list[np.ndarray], int]:
    """The pixels, brightness first, and the level of black.

    A video counts in its own colour space: decoding is exact on every machine, and converting to RGB is not.
    """
    if isinstance(picture, np.ndarray) or picture.format.name not in PLANAR:
        return [as_rgb(picture)], 0
    planes = [np.frombuffer(p, np.uint8).reshape(p.height, p.line_size)[:, : p.width] for p in picture.planes]
    return planes, 0 if "j" in picture.format.name else 16


def _spans(mask: np.ndarray) -> list[Span]:
    edges = np.flatnonzero(np.diff(mask.astype(bool), prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
