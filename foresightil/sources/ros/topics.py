"""One pass through a bag, which keeps each topic's times and numbers, and none of its pictures but the first."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from rosbags.serde import SerdeError

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.ros.messages import COMPRESSED, FRAME_NOTE, RAW, decoder, numbers, stamp
from foresightil.sources.ros.storage import Channel, messages

MAX_DELAY_SECONDS = 0.5
"""Stamps that are usually further than this from the time of arrival come from another clock."""
JITTER_SECONDS = 0.02
TASK_TOPICS = ("task", "task_description", "instruction", "language_instruction", "prompt")


@dataclass
class Series:
    """The messages of a topic that carry the same values in the same order."""

    numbers: array = field(default_factory=lambda: array("q"))
    values: array = field(default_factory=lambda: array("d"))


@dataclass
class Topic:
    channel: Channel
    logged: array = field(default_factory=lambda: array("q"))
    stamps: array = field(default_factory=lambda: array("q"))
    series: dict[tuple[str, tuple[str, ...], int], Series] = field(default_factory=lambda: defaultdict(Series))
    """By suffix, names and width."""
    first: Any = None
    frames: list[int] = field(default_factory=list)
    """Where the pictures are in a video beside the bag, each one's place in it."""
    fault: str = ""
    """It costs the episode only if the topic is used."""

    def add(self, logged: int, message: Any) -> None:
        if self.first is None:
            self.first = message
        if self.channel.type == FRAME_NOTE:
            self.frames.append(message.frame_index)
        elif self.channel.type not in (*RAW, *COMPRESSED) and not isinstance(getattr(message, "data", None), str):
            for suffix, values, names in numbers(self.channel, message):
                series = self.series[suffix, names, len(values)]
                series.numbers.append(len(self.logged))
                series.values.frombytes(np.asarray(values, np.float64).tobytes())
        if (taken := stamp(self.channel, message)) is not None:
            self.stamps.append(taken)
        self.logged.append(logged)


class Bag:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths, self.count = paths, 0
        self.skipped_types: set[str] = set()
        self._restamped: set[str] = set()
        self.notes: list[str] = []
        topics: dict[str, Topic] = {}
        decoder_of = cache(decoder)
        for message in messages(paths):
            self.count += 1
            if not (decode := decoder_of(channel := message.channel)):
                self.skipped_types.add(channel.type or channel.encoding)
                continue
            topic = topics.get(channel.topic) or topics.setdefault(channel.topic, Topic(channel))
            try:
                if channel.type != topic.channel.type:
                    raise BrokenEpisodeError(f"{channel.topic} holds messages of several types")
                topic.add(message.logged, decode(message.payload))
            except SerdeError, DecodeError:
                topic.fault = f"a message of {channel.topic} is damaged"
            except BrokenEpisodeError as error:
                topic.fault = str(error)
        self.topics = dict(sorted(topics.items()))
        self.start = min((topic.logged[0] for topic in topics.values() if topic.logged), default=0)

    @property
    def task(self) -> str | None:
        named = (topic for name, topic in self.topics.items() if name.rpartition("/")[2] in TASK_TOPICS)
        return next((text for topic in named if isinstance(text := getattr(topic.first, "data", None), str)), None)

    @property
    def findings(self) -> list[str]:
        names = ", ".join(sorted(self._restamped))
        restamped = f"timed by arrival, since their stamps are unset or from another clock: {names}"
        return [restamped] * bool(names) + self.notes

    def times(self, name: str, logged: Any, stamps: Any) -> np.ndarray:
        """Seconds since the bag's start: when each sample was taken if its stamps can be believed, or else arrived."""
        arrived, taken = ((np.asarray(each, np.int64) - self.start) / 1e9 for each in (logged, stamps))
        if len(taken) != len(arrived) or not len(taken):
            return arrived
        steps, delays = np.diff(taken), abs(arrived - taken)
        unset = ((np.asarray(stamps) == 0) & (delays > MAX_DELAY_SECONDS)).any()
        stuck = 2 * (steps == 0).sum() > len(steps)
        # A longer step back is left in, and sets the episode aside.
        jitters = -JITTER_SECONDS < steps.min(initial=0) < 0
        if unset or stuck or jitters or np.median(delays) > MAX_DELAY_SECONDS:
            self._restamped.add(name)
            return arrived
        return taken
