"""Put an episode's streams on one clock, at the workspace's rate.

Nothing is interpolated: each step takes a sample that was really recorded, so rotations and grippers stay valid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from foresightil.errors import BrokenEpisodeError

MIN_FRAMES = 2
MAX_SECONDS = 30 * 60
SAME_RATE = 0.06
"""Rates that differ by less than this share count as one; recorders seldom reach the rate that they aim at."""
DROPPED = 1.75
"""A wait of this many usual intervals means that a sample was lost."""
PAUSE, IRREGULAR_SHARE = 5, 0.15
"""The same for an irregular clock, which is one with this share of its waits far from a whole number of intervals."""
MAX_GAP_SECONDS = 2.0
MAX_DRIFT_STEPS = 1.5
SHORT_SECONDS, SHORT_SHARE = 0.5, 0.1
"""A camera or state that stops this much before the actions do was cut off."""
EVENT_SECONDS = 0.5
"""An array that is sampled more seldom than this is sent only when it changes, and holds until then."""


@dataclass(frozen=True)
class Track:
    name: str
    kind: Literal["camera", "state", "action"]
    count: int
    times: np.ndarray | None


@dataclass(frozen=True)
class Alignment:
    picks: list[np.ndarray]
    """For each track, the sample that each step takes."""
    findings: list[str]


def interval(times: np.ndarray) -> float:
    """The usual time between samples, leaving out the waits for lost ones."""
    steps = np.diff(times)
    if not (steps > 0).any():
        return np.inf
    longest = PAUSE if is_irregular(times) else DROPPED
    return float(steps[steps < longest * np.median(steps[steps > 0])].mean())


def is_irregular(times: np.ndarray) -> bool:
    """A steady clock that loses samples still waits whole intervals. A loop that runs as fast as it can does not."""
    steps = np.diff(times)
    waits = steps / np.median(steps[steps > 0]) if (steps > 0).any() else steps
    return bool(np.mean(abs(waits - np.rint(waits)) > 0.25) > IRREGULAR_SHARE) if len(steps) else False


def same_rate(one: float, other: float) -> bool:
    return abs(one / other - 1) <= SAME_RATE


def leading_times(tracks: Sequence[Track], row_times: np.ndarray | None) -> np.ndarray | None:
    """The clock that says the recording's rate: that of its rows, else of its first camera, else of its state."""
    if any(track.times is None for track in tracks):
        return None if row_times is None else _checked("the rows", row_times)
    first = next(track for kind in ("camera", "state", "action") for track in tracks if track.kind == kind)
    assert first.times is not None
    return _checked(first.name, first.times)


def align(
    tracks: Sequence[Track], row_times: np.ndarray | None, row_fps: float | None, fps: float, once: bool = False
) -> Alignment:
    """`row_fps` stands in where the rows have no times. With `once`, no row may be repeated or skipped."""
    if rows := _shared_rows(tracks, row_times):
        if row_times is None and not row_fps:
            raise BrokenEpisodeError("it records no rate; add its source again with --fps")
        row_times = np.arange(rows) / (row_fps or fps) if row_times is None else row_times[:rows]
    lead = leading_times(tracks, row_times)
    assert lead is not None
    clocks = [lead if track.times is None else _checked(track.name, track.times) for track in tracks]
    start, end, findings = _overlap(tracks, clocks)
    if end - start > MAX_SECONDS:
        raise BrokenEpisodeError(f"it lasts {(end - start) / 60:,.0f} minutes, and the limit is {MAX_SECONDS // 60}")
    watched = {"the rows": lead} if rows else {}
    watched |= {t.name: at for t, at in zip(tracks, clocks, strict=True) if t.times is not None and _is_steady(t, at)}
    findings += [finding for name, at in watched.items() if (finding := _gaps(name, at, start, end))]
    ticks, own = _ticks(lead, start, end, fps, once)
    if len(ticks) < MIN_FRAMES:
        raise BrokenEpisodeError(f"it has fewer than {MIN_FRAMES} frames")
    return Alignment([own if at is lead else _latest(at, ticks, fps) for at in clocks], findings)


def _checked(name: str, times: np.ndarray) -> np.ndarray:
    if not len(times):
        raise BrokenEpisodeError(f"{name} has no samples")
    if not np.isfinite(times).all():
        raise BrokenEpisodeError(f"the time of {name} is NaN at sample {np.argmin(np.isfinite(times))}")
    if len(back := np.flatnonzero(np.diff(times) < 0)):
        raise BrokenEpisodeError(f"time runs backwards in {name} at sample {back[0] + 1}")
    return times


def _shared_rows(tracks: Sequence[Track], row_times: np.ndarray | None) -> int:
    """How many rows all the tracks without a clock have. Recorders often stop a camera one frame early or late."""
    shared = [track for track in tracks if track.times is None]
    if not shared:
        return 0
    rows = max([track.count for track in shared if track.kind != "camera"] or [shared[0].count])
    if rows < MIN_FRAMES:
        raise BrokenEpisodeError(f"it has fewer than {MIN_FRAMES} frames")
    if row_times is not None and len(row_times) != rows:
        raise BrokenEpisodeError(f"it has {rows} rows and {len(row_times)} times")
    for track in shared:
        if track.kind != "camera" and track.count < rows:
            raise BrokenEpisodeError(f"it is cut off: {track.name} has {track.count} of {rows} rows")
        if abs(track.count - rows) > 1:
            fault = "is too short" if track.count < rows else "is too long to match to the rows"
            raise BrokenEpisodeError(f"the video of {track.name} {fault}: {track.count} frames for {rows} rows")
    return min(track.count for track in shared)


def _is_steady(track: Track, times: np.ndarray) -> bool:
    return track.kind == "camera" or (track.kind == "state" and interval(times) <= EVENT_SECONDS)


def _overlap(tracks: Sequence[Track], clocks: Sequence[np.ndarray]) -> tuple[float, float, list[str]]:
    """The time that every track covers."""
    spans = []
    for track, times in zip(tracks, clocks, strict=True):
        margin = min(interval(times), EVENT_SECONDS) / 2
        holds = track.kind != "camera" and track.times is not None and interval(times) > EVENT_SECONDS
        spans.append((times[0] - margin, max(at[-1] for at in clocks) if holds else times[-1] + margin))
    start, end = max(span[0] for span in spans), min(span[1] for span in spans)
    if end <= start:
        raise BrokenEpisodeError("its streams share no moment; their clocks may differ")
    acted = min(span[1] for track, span in zip(tracks, spans, strict=True) if track.kind == "action")
    for track, (_, stop) in zip(tracks, spans, strict=True):
        if acted - stop > max(SHORT_SECONDS, SHORT_SHARE * (acted - start)):
            raise BrokenEpisodeError(f"{track.name} is too short: it stops {acted - stop:.1f} s before the actions")
    lost = max(span[1] for span in spans) - min(span[0] for span in spans) - (end - start)
    return start, end, [f"trimmed to the time that all streams cover: {lost:.1f} s left out"] * bool(lost > 1)


def _gaps(name: str, times: np.ndarray, start: float, end: float) -> str | None:
    usual, waits = interval(times), np.diff(times)[(times[1:] > start) & (times[:-1] < end)]
    gaps = waits[waits >= DROPPED * usual]
    if len(gaps) and gaps.max() > MAX_GAP_SECONDS:
        raise BrokenEpisodeError(f"nothing was recorded in {name} for {gaps.max():.1f} s")
    if len(waits) and is_irregular(times):
        return f"the rate of {name} is irregular: waits of {waits.min():.3f} to {waits.max():.3f} s"
    return f"dropped frames in {name}: {int(np.rint(gaps / usual - 1).sum())} of {len(times)}" if len(gaps) else None


def _ticks(lead: np.ndarray, start: float, end: float, fps: float, once: bool) -> tuple[np.ndarray, np.ndarray]:
    """The time of each step, and its sample of the leading clock."""
    kept = np.flatnonzero((lead >= start) & (lead <= end))
    if once or len(kept) < MIN_FRAMES:
        return lead[kept], kept
    times, usual = lead[kept], interval(lead)
    if usual == np.inf:
        raise BrokenEpisodeError("its clock stands still")
    if same_rate(1 / usual, fps):
        # A step for each sample, so that jitter neither repeats nor skips one. Only lost ones are filled in.
        waits = np.diff(times) / usual
        repeats = np.append(np.where(waits >= DROPPED, np.rint(waits), 1), 1).astype(int)
        ticks = np.interp(np.arange(repeats.sum()), repeats.cumsum() - repeats, times)
        drift = abs(ticks - np.linspace(ticks[0], ticks[-1], len(ticks))).max()
        if drift <= MAX_DRIFT_STEPS * usual or not is_irregular(times):
            return ticks, kept.repeat(repeats)
    ticks = times[0] + np.arange(int((times[-1] - times[0] + min(usual, 1 / fps) / 4) * fps) + 1) / fps
    return ticks, _latest(lead, ticks, fps)


def _latest(times: np.ndarray, ticks: np.ndarray, fps: float) -> np.ndarray:
    """The newest sample at each tick. One that is under half an interval late still counts, as jitter."""
    lateness = 0.49 * min(interval(times), 1 / fps)
    return (np.searchsorted(times, ticks + lateness, side="right") - 1).clip(0)
