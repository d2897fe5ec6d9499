"""One episode as the workspace's robot would have recorded it, whatever format it came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.files import hash_value
from foresightil.settings import KeyMapping
from foresightil.sources.clock import MIN_FRAMES, Alignment, Track, align, interval, leading_times, same_rate
from foresightil.sources.fit import differences
from foresightil.sources.mapping import Choice, choose
from foresightil.sources.pictures import repeated
from foresightil.sources.source import reading
from foresightil.sources.streams import Picture, Recording, Vector
from foresightil.spec import RobotSpec


@dataclass(frozen=True)
class Samples:
    """One chosen array as it was recorded."""

    values: np.ndarray
    track: Track


class Episode:
    """Row t of `state`, `action` and each camera is what the robot saw, then what it was told to do."""

    def __init__(self, recording: Recording, mapping: KeyMapping, robot: RobotSpec, check_names: bool = True) -> None:
        self.recording, self.choice = recording, choose(recording, mapping)
        own = own_spec(self.choice, robot.fps, robot)
        if faults := differences(own, robot, check_names):
            raise BrokenEpisodeError(f"it differs from the other episodes in its {' and '.join(faults)}")
        self.parts = _samples(self.choice, robot)
        tracks = _tracks(self.choice, self.parts)
        self.fps = recorded_rate(recording, tracks) or mapping.fps
        per_step = any(vector.per_step for _, vector in self.choice.action)
        # A recorder that ran slow still applied each change once, so only the rate that it aimed at must match.
        aimed = [rate for rate in (self.fps, recording.fps) if rate]
        if per_step and aimed and not any(same_rate(rate, robot.fps) for rate in aimed):
            raise BrokenEpisodeError(
                f"its actions are changes for each step at {self.fps:g} Hz, which would move the robot by other "
                f"amounts at the workspace's {robot.fps:g} Hz"
            )
        alignment = align(tracks, recording.times, self.fps, robot.fps, once=per_step)
        alignment, self.seen = _between_seen(alignment, recording.seen)
        self.resampled_from = self.fps if self.fps and not (per_step or same_rate(self.fps, robot.fps)) else None
        self.findings = [*recording.findings, *alignment.findings, *self._rate_findings(robot.fps)]
        self.picks = dict(zip(self.choice.cameras, alignment.picks[len(self.parts) :], strict=True))
        rows = [(part, picks) for part, picks in zip(self.parts, alignment.picks, strict=False)]
        self.state, self.action = (_joined(kind, rows, len(alignment.picks[0])) for kind in ("state", "action"))
        self.operator = None if recording.operator is None else recording.operator[rows[-1][1]]
        as_recorded = all(np.array_equal(p, np.arange(t.count)) for t, p in zip(tracks, alignment.picks, strict=True))
        self.timing = "" if as_recorded else hash_value([picks.tolist() for picks in alignment.picks])[:8]
        """Tells apart the ways in which one recording can be resampled."""
        if self.seen is not None:
            self.timing = hash_value([self.timing, self.seen.tolist()])[:8]

    def recorded_pictures(self, camera: str) -> Iterator[Picture]:
        stream, count = self.choice.cameras[camera], 0
        with reading():
            for count, picture in enumerate(stream.read(), 1):
                size = picture.shape if isinstance(picture, np.ndarray) else (picture.height, picture.width, 3)
                if size != (*stream.size, 3):
                    raise BrokenEpisodeError(f"{camera} changes its size at frame {count - 1}")
                yield picture
        if count != stream.count:
            raise BrokenEpisodeError(f"the video of {camera} is too short: {count} of {stream.count} frames")

    def pictures(self, camera: str) -> Iterator[Picture]:
        """One for each row, at the size that they were recorded in."""
        uses = np.bincount(self.picks[camera], minlength=self.choice.cameras[camera].count)
        return repeated(self.recorded_pictures(camera), uses)

    def _rate_findings(self, fps: float) -> Iterator[str]:
        declared = self.recording.fps
        if self.fps and declared and not same_rate(self.fps, declared):
            yield f"the declared rate is not the real one: {declared:g} Hz declared, {self.fps:g} Hz by its clock"
        if self.resampled_from:
            yield f"resampled to {fps:g} Hz: recorded at {self.resampled_from:g} Hz"


def describe(recording: Recording, mapping: KeyMapping) -> tuple[RobotSpec, float | None]:
    """The robot that a recording shows, but for its rate; and that rate, if the files have one."""
    choice = choose(recording, mapping)
    return own_spec(choice, 0, None), recorded_rate(recording, _tracks(choice, _samples(choice, None)))


def recorded_rate(recording: Recording, tracks: Sequence[Track]) -> float | None:
    """The declared rate, unless a clock shows another."""
    times = leading_times(tracks, recording.times)
    if times is None or not (real := 1 / interval(times)):
        return recording.fps
    if recording.fps and same_rate(real, recording.fps):
        return recording.fps
    return round(real) if abs(round(real) / real - 1) < 0.03 else round(real, 2)


def own_spec(choice: Choice, fps: float, robot: RobotSpec | None) -> RobotSpec:
    def names(parts: list[tuple[str, Vector]], wanted: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if not parts or not all(vector.names for _, vector in parts):
            return None
        orders = _orders(parts, wanted)
        return tuple((v.names or ())[at] for (_, v), order in zip(parts, orders, strict=True) for at in order)

    return RobotSpec(
        fps=fps,
        cameras={name: camera.size for name, camera in choice.cameras.items()},
        state_size=sum(vector.width for _, vector in choice.state),
        action_size=sum(vector.width for _, vector in choice.action),
        state_names=names(choice.state, robot.state_names if robot else None),
        action_names=names(choice.action, robot.action_names if robot else None),
    )


def _orders(parts: list[tuple[str, Vector]], wanted: tuple[str, ...] | None) -> Iterator[list[int]]:
    """Each part's columns: in the workspace's order where the format goes by name, and otherwise as they are."""
    stop = 0
    for _, vector in parts:
        here, names = (wanted or ())[stop : (stop := stop + vector.width)], vector.names or ()
        movable = vector.ordered_by_name and len(set(names)) == vector.width and sorted(here) == sorted(names)
        yield [names.index(name) for name in here] if movable else list(range(vector.width))


def _samples(choice: Choice, robot: RobotSpec | None) -> list[Samples]:
    samples = []
    for kind, parts in (("state", choice.state), ("action", choice.action)):
        for (name, vector), order in zip(parts, _orders(parts, getattr(robot, f"{kind}_names", None)), strict=True):
            with reading(), np.errstate(over="ignore"):
                values = np.asarray(vector.read(), np.float32)[:, order]
            if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1))):
                raise BrokenEpisodeError(f"its {kind} is NaN or infinite at frame {rows[0]}")
            if vector.times is not None and len(vector.times) != len(values):
                raise BrokenEpisodeError(f"it is cut off: {name} has {len(values)} rows, {len(vector.times)} times")
            samples.append(Samples(values, Track(name, kind, len(values), vector.times)))  # type: ignore[arg-type]
    return samples


def _between_seen(alignment: Alignment, seen: np.ndarray | None) -> tuple[Alignment, np.ndarray | None]:
    """Only the steps from the first that was really observed to the last, and which of them were, unless all."""
    if seen is None or seen.all():
        return alignment, None
    # Such streams share their rows. A row that a faster rate repeats was observed only the first time.
    rows = alignment.picks[0]
    seen = seen[rows] & (np.diff(rows, prepend=-1) > 0)
    if len(steps := np.flatnonzero(seen)) < MIN_FRAMES:
        raise BrokenEpisodeError(f"fewer than {MIN_FRAMES} of its observations fall on a step at the workspace's rate")
    kept = slice(steps[0], steps[-1] + 1)
    return Alignment([picks[kept] for picks in alignment.picks], alignment.findings), seen[kept]


def _tracks(choice: Choice, parts: list[Samples]) -> list[Track]:
    for name, camera in choice.cameras.items():
        if camera.times is not None and len(camera.times) != camera.count:
            raise BrokenEpisodeError(f"the video of {name} has {camera.count} frames for {len(camera.times)} times")
    cameras = [Track(name, "camera", camera.count, camera.times) for name, camera in choice.cameras.items()]
    return [*(part.track for part in parts), *cameras]


def _joined(kind: str, rows: list[tuple[Samples, np.ndarray]], frames: int) -> np.ndarray:
    chosen = [part.values[picks] for part, picks in rows if part.track.kind == kind]
    return np.hstack([np.zeros((frames, 0), np.float32), *chosen])
