"""What is remembered of an episode once it has been read."""

import base64
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel, model_validator

ID_LENGTH = 16
REENCODED = 4.0
"""The most grey levels by which encoding a video again moves its sketch, on average."""
DISCARDED = "its operator discarded it"
ONLY_FAILURES = "its source's list is too old to note successes, and has none until the source is read again"
SEEN = "complementary_info.seen"
"""In a LeRobot dataset of ours, the column that is false for the frames that were filled in."""

type Span = tuple[int, int]


class Likeness(BaseModel):
    """What stays of an episode when a tool renumbers it and encodes its video again."""

    trace: str = ""
    """A hash of its recorded state and actions."""
    sketch: str = ""
    """A few very small grey frames, in base 64."""

    def distance(self, other: "Likeness") -> float:
        if not self.trace or self.trace != other.trace or len(self.sketch) != len(other.sketch):
            return np.inf
        ours, theirs = (np.frombuffer(base64.b64decode(each.sketch), np.uint8).astype(int) for each in (self, other))
        return float(abs(ours - theirs).mean()) if len(ours) else 0.0


class Resampled(BaseModel):
    fps: float
    """That it was recorded at."""
    untracked: list[int] = []
    """The action values that its state does not follow."""


class ListedEpisode(Likeness):
    id: str
    name: str
    """Where it is in its source."""
    frames: int = 0
    timing: str = ""
    resampled: Resampled | None = None
    task: str | None = None
    succeeded: bool | None = None
    moving: Span | None = None
    """The frames between the idle ones at its start and end. None if the robot never moves."""
    operator: list[Span] | None = None
    """In a correction rollout, the frames in which a person was in control."""
    seen: list[Span] | None = None
    """The frames that were really observed, the first and the last among them. None: all were."""
    ranges: list[list[float]] = []
    """The lowest, then the highest, of each state and action value."""
    findings: list[str] = []
    broken: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_older_list(cls, values: Any) -> Any:
        """Its source may be on another machine, and a failure must still not be imitated."""
        if isinstance(values, dict) and values.get("failed"):
            return values | {"succeeded": False, "findings": [*values.get("findings", []), ONLY_FAILURES]}
        return values

    @property
    def entry(self) -> str:
        return entry_name(self.id, self.timing)


def covered(spans: Iterable[Span] | None, frames: int) -> np.ndarray:
    """For each frame, whether it is in one of `spans`. None stands for all."""
    mask = np.full(frames, spans is None)
    for start, stop in spans or ():
        mask[start:stop] = True
    return mask


def entry_name(episode_id: str, timing: str) -> str:
    """An episode's name in the store."""
    return episode_id + timing
