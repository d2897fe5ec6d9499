"""Which episodes a source holds. Only those whose files changed are read again."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from foresightil.errors import BrokenEpisodeError, SourceError
from foresightil.files import hash_value, write_text
from foresightil.progress import track
from foresightil.settings import KeyMapping
from foresightil.sources.listed import DISCARDED, ID_LENGTH, ListedEpisode
from foresightil.spec import RobotSpec
from foresightil.workers import side_by_side

if TYPE_CHECKING:
    from foresightil.sources.episode import Episode
    from foresightil.sources.source import Found, Source

READING = 2
"""Raised when episodes are read or checked in another way, so that sources are read again. It is no stored format."""
"""Raised when a listing comes to hold more, so that every source is read again."""


@dataclass(frozen=True)
class Reading:
    """How a source's recordings become episodes."""

    mapping: KeyMapping
    robot: RobotSpec
    check_names: bool

    @property
    def key(self) -> str:
        return hash_value([READING, self.mapping.model_dump(), self.robot.model_dump(), self.check_names])

    @property
    def shape(self) -> str:
        """While this stays, what was converted stays usable."""
        return hash_value([self.mapping.model_dump(), self.robot.unnamed.model_dump()])

    def episode(self, found: "Found") -> "Episode":
        # Imported late: with nothing new to read, a run never loads a format's library.
        from foresightil.sources.episode import Episode
        from foresightil.sources.source import reading

        with reading():
            return Episode(found.read(), self.mapping, self.robot, self.check_names)

    def listed(self, found: "Found") -> ListedEpisode:
        from foresightil.sources.inspection import inspect

        return inspect(self.episode(found), found.name, self.robot.fps)


class Seen(BaseModel):
    """A source as this machine last read it. It stands for as long as the files' sizes and times do."""

    signature: str = ""
    reading: str = ""
    shape: str = ""
    parts: list[str] = []
    stamps: dict[str, str] = {}
    episodes: list[ListedEpisode] = []

    @property
    def readable(self) -> list[ListedEpisode]:
        """Without the broken ones, and those of which only the converted copy is left."""
        return [episode for episode in self.episodes if episode.name in self.stamps]


def survey(source: "Source", reading: Reading, signature: str, last: Seen, workers: int) -> Seen:
    stamps: dict[str, str] = {}
    for found in source.episodes:
        with suppress(BrokenEpisodeError):
            stamps[found.name] = found.stamp()  # before reading, so that a write meanwhile shows next time
    known = {each.name: each for each in last.episodes if last.reading == reading.key}
    known = {name: known[name] for name, stamp in stamps.items() if name in known and stamp == last.stamps.get(name)}
    if changed := [found.name for found in source.episodes if found.name not in known]:
        read = side_by_side(partial(_listed, source, reading), changed, workers)
        known |= {each.name: each for each in track(read, f"reading {source.path.name}", len(changed))}
    episodes = [known[found.name] for found in source.episodes]
    # A broken episode is tried again with the next change, since its cause may pass as a drive's error does.
    stamps = {name: stamp for name, stamp in stamps.items() if not known[name].broken}
    if not usable(episodes):
        raise nothing_usable(source.path, [(episode.name, str(episode.broken)) for episode in episodes])
    return Seen(
        signature=signature,
        reading=reading.key,
        shape=reading.shape,
        parts=source.parts,
        stamps=stamps,
        episodes=episodes,
    )


def _listed(source: "Source", reading: Reading, name: str) -> ListedEpisode:
    try:
        return reading.listed(source.episode(name))
    except BrokenEpisodeError as error:
        why = str(error).replace(str(source.path), source.path.name)
        return ListedEpisode(id=hash_value([name, why])[:ID_LENGTH], name=name, broken=why)


def nothing_usable(path: Path, reasons: Sequence[tuple[str, str]]) -> SourceError:
    first = {why: name for name, why in reversed(reasons)}
    causes = "".join(f"\n  {name}: {why}." for why, name in list(first.items())[::-1][:3])
    return SourceError(f"{path.name} has no usable episodes.{causes}")


def keep_converted(last: Seen, now: Seen, is_stored: Callable[[ListedEpisode], bool]) -> Seen:
    """An episode that can no longer be read was damaged, not removed: its converted copy stays in use."""
    names, everything = {each.id: each.name for each in now.episodes}, {each.name for each in now.episodes}
    lone = {key for key, count in Counter(each.id for each in last.episodes).items() if count == 1}
    # After renumbering, a name says nothing of which episode is broken.
    renumbered = any(names.get(each.id, each.name) != each.name for each in last.episodes if each.id in lone)
    renumbered |= any(each.broken and each.name not in everything for each in last.episodes)
    if last.shape != now.shape or renumbered:
        return now
    lost = defaultdict(list)
    for episode in last.episodes:
        if not episode.broken and episode.id not in names and is_stored(episode):
            for holder in (episode.name, *map(str, PurePosixPath(episode.name).parents)):
                lost[holder].append(episode)
    episodes = []
    for episode in now.episodes:
        kept = lost[episode.name] if episode.broken not in (None, DISCARDED) else []
        finding = f"no longer readable in its source, so its converted copy is used: {episode.broken}"
        episodes += [each.model_copy(update={"findings": [finding]}) for each in kept] or [episode]
    return now.model_copy(update={"episodes": episodes})


def still_there(earlier: Sequence[ListedEpisode], later: Sequence[ListedEpisode], within: float | None = None) -> int:
    """How many of the earlier episodes have their motion among the later; with `within`, nearly their pictures too."""
    ids, traces = usable(later), {episode.trace: episode for episode in later if episode.moving}

    def is_there(episode: ListedEpisode) -> bool:
        same = traces.get(episode.trace)
        return episode.id in ids or bool(same and (within is None or episode.distance(same) < within))

    return len(usable(filter(is_there, earlier)))


def usable(episodes: Iterable[ListedEpisode]) -> set[str]:
    return {episode.id for episode in episodes if not episode.broken}


def read_shared(path: Path) -> list[ListedEpisode]:
    """The list that travels through git, a line for each episode."""
    try:
        return _parsed(path.read_bytes()) if path.exists() else []
    except ValidationError:
        raise SourceError(f"data/sources/{path.name} is damaged, or half merged. Restore it from git.") from None


@lru_cache(4096)
def _parsed(content: bytes) -> list[ListedEpisode]:
    return [ListedEpisode.model_validate_json(line) for line in content.splitlines() if line.strip()]


def write_shared(path: Path, episodes: Iterable[ListedEpisode]) -> None:
    write_text(path, "".join(episode.model_dump_json(exclude_defaults=True) + "\n" for episode in episodes))
