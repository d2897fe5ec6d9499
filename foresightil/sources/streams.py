"""What a reader says of one episode: its streams as they were recorded, each with its own clock or with none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from av import VideoFrame

type Picture = np.ndarray | VideoFrame
"""Upright. An array is uint8 (height, width, RGB); a video's frame stays in its own colour space until it is needed."""


@dataclass(frozen=True, kw_only=True)
class Vector:
    width: int
    read: Callable[[], np.ndarray]
    """Gives (samples, width) in the recorded units. Called only if the stream is used."""
    times: np.ndarray | None = None
    """Seconds for each sample. None: a sample for each row."""
    names: tuple[str, ...] | None = None
    ordered_by_name: bool = False
    """The format gives the order no meaning, so columns may be rearranged to match the workspace's names."""
    per_step: bool = False
    """Values are changes over one step, which no other rate can reproduce."""


@dataclass(frozen=True, kw_only=True)
class Camera:
    size: tuple[int, int]
    """Height and width."""
    count: int
    read: Callable[[], Iterator[Picture]]
    """Yields `count` pictures, holding few at a time. It may be called again."""
    times: np.ndarray | None = None
    """Seconds for each picture. None: a picture for each row."""
    colours_known: bool = True
    """False where the files cannot tell whether red and blue were saved swapped."""


@dataclass(frozen=True, kw_only=True)
class Recording:
    """Streams without times share rows, and row t is what the robot saw, then what it was told to do."""

    vectors: dict[str, Vector]
    cameras: dict[str, Camera] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    """Cameras that should be here and cannot be read, each with the cause."""
    times: np.ndarray | None = None
    """Seconds for each row, on the same clock as the streams' own."""
    fps: float | None = None
    """The rate that the files declare."""
    usual_fps: float | None = None
    """What the format's own recorder uses, offered when the user is asked."""
    state: list[str] | None = None
    """The vectors that make the state, in order, where the format settles it. Likewise `action`."""
    action: list[str] | None = None
    task: str | None = None
    operator: np.ndarray | None = None
    """In a correction rollout, for each row, whether a person was in control."""
    seen: np.ndarray | None = None
    """For each row, whether its pictures and state were really observed, and not filled in. None: all were."""
    succeeded: bool | None = None
    """None unless the files say. A failure must not be imitated."""
    findings: list[str] = field(default_factory=list)
    """What a person should know and only this format can show, as clauses: "info.json says 9 episodes"."""
