"""Which episodes a source holds. Only those whose files changed are read again."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from foresightil.errors import BrokenEpisodeError, SourceError
from foresightil.files import hash_value, write_text
from foresightil.progress import track
from foresightil.settings import KeyMapping
from foresightil.sources.listed import ID_LENGTH, ListedEpisode
from foresightil.spec import RobotSpec

if TYPE_CHECKING:
    from foresightil.sources.episode import Episode
    from foresightil.sources.source import Found, Source

FORMAT = 1


@dataclass(frozen=True)
class Reading:
    """How a source's recordings become episodes."""

    mapping: KeyMapping
    robot: RobotSpec
    check_names: bool

    @property
    def key(self) -> str:
        return hash_value([FORMAT, self.mapping.model_dump(), self.robot.model_dump(), self.check_names])

    def episode(self, found: "Found") -> "Episode":
        # Imported late: with nothing new to read, a run never loads a format's library.
        from foresightil.sources.episode import Episode

        return Episode(found.read(), self.mapping, self.robot, self.check_names)

    def listed(self, found: "Found") -> ListedEpisode:
        from foresightil.sources.inspection import inspect

        return inspect(self.episode(found), found.name, self.robot.fps)


class Seen(BaseModel):
    """A source as this machine last read it. It stands for as long as the files' sizes and times do."""

    signature: str = ""
    reading: str = ""
    stamps: dict[str, str] = {}
    episodes: list[ListedEpisode] = []


def survey(source: "Source", reading: Reading, signature: str, last: Seen, threads: int) -> Seen:
    known = {episode.name: episode for episode in last.episodes} if last.reading == reading.key else {}
    stamps: dict[str, str] = {}

    def listed(found: "Found") -> ListedEpisode:
        try:
            stamps[found.name] = found.stamp()  # before reading, so that a write meanwhile shows next time
            if found.name in known and stamps[found.name] == last.stamps.get(found.name):
                return known[found.name]
            return reading.listed(found)
        except BrokenEpisodeError as error:
            stamps.pop(found.name, None)  # the cause may pass, as a drive's error does
            why = str(error).replace(str(source.path), source.path.name)
            return ListedEpisode(id=hash_value([found.name, why])[:ID_LENGTH], name=found.name, broken=why)

    with ThreadPoolExecutor(threads) as pool:
        episodes = list(track(pool.map(listed, source.episodes), f"reading {source.path.name}", len(source.episodes)))
    if not usable(episodes):
        raise nothing_usable(source.path, [(episode.name, str(episode.broken)) for episode in episodes])
    return Seen(signature=signature, reading=reading.key, stamps=stamps, episodes=episodes)


def nothing_usable(path: Path, reasons: Sequence[tuple[str, str]]) -> SourceError:
    first = {why: name for name, why in reversed(reasons)}
    causes = "".join(f"\n  {name}: {why}." for why, name in list(first.items())[::-1][:3])
    return SourceError(f"{path.name} has no usable episodes.{causes}")


def keep_converted(last: Seen, now: Seen, is_stored: Callable[[ListedEpisode], bool]) -> Seen:
    """An episode that can no longer be read was damaged, not removed: its converted copy stays in use."""
    if last.reading != now.reading:
        return now
    present, episodes = usable(now.episodes), []
    lost = [each for each in last.episodes if not each.broken and each.id not in present and is_stored(each)]
    for episode in now.episodes:
        kept = [each for each in lost if episode.broken and f"{each.name}/".startswith(f"{episode.name}/")]
        finding = f"no longer readable in its source, so its converted copy is used: {episode.broken}"
        episodes += [each.model_copy(update={"findings": [finding]}) for each in kept] or [episode]
    return now.model_copy(update={"episodes": episodes})


def usable(episodes: Iterable[ListedEpisode]) -> set[str]:
    return {episode.id for episode in episodes if not episode.broken}


def read_shared(path: Path) -> list[ListedEpisode]:
    """The list that travels through git, a line for each episode."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [ListedEpisode.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError:
        raise SourceError(f"data/sources/{path.name} is damaged, or half merged. Restore it from git.") from None


def write_shared(path: Path, episodes: Iterable[ListedEpisode]) -> None:
    write_text(path, "".join(episode.model_dump_json(exclude_defaults=True) + "\n" for episode in episodes))
