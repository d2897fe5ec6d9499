"""A workspace's sources. Git has their records and episode lists; where they lie is known only to this machine."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from foresightil.errors import SourceError
from foresightil.files import read_json, require_format, signature, write_json, write_text
from foresightil.params_file import read_yaml, write_yaml
from foresightil.settings import KeyMapping, Section, validate
from foresightil.sources.listed import ListedEpisode
from foresightil.spec import RobotSpec, Role
from foresightil.store.exclusions import Exclusions
from foresightil.store.listing import Reading, Seen, keep_converted, read_shared, still_there, survey, write_shared
from foresightil.workspace import Workspace

if TYPE_CHECKING:
    from foresightil.sources.source import Source

FORMAT = 1
REPLACED = "its source now holds only other recordings, so its converted copy is used; exclude it if it is not wanted"


class HubDataset(Section):
    repo: str
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")


class SourceRecord(Section):
    format: int = FORMAT
    kind: str
    role: Role = "expert"
    task: str | None = Field(None, min_length=1, max_length=1000)
    scripted: bool = False
    same_robot: bool = False
    """The user vouches for it, whatever its joint names and ranges."""
    resample: bool = Field(False, exclude_if=lambda vouched: not vouched)
    """The user vouches that its actions mean the same at any rate."""
    hub: HubDataset | None = None
    mapping: KeyMapping


class SourceList:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.offline: dict[str, str] = {}
        """The sources that `listing` could not read, each with the cause, unless it was never expected here."""
        self._locations_file = workspace.local / "locations.json"
        self._robot_file = workspace.sources / "robot.json"

    def records(self) -> dict[str, SourceRecord]:
        paths = sorted(self.workspace.sources.glob("[!.]*.yaml"))
        return {path.stem: _read_record(path, path.read_bytes()) for path in paths}

    def robot(self) -> RobotSpec:
        """What every source is converted to."""
        try:
            robot = RobotSpec.model_validate_json(self._robot_file.read_text(encoding="utf-8-sig"))
        except ValueError, FileNotFoundError:
            raise SourceError("data/sources/robot.json is missing or half merged. Restore it from git.") from None
        return robot.model_copy(update={"fps": self.workspace.settings.dataset.fps or robot.fps})

    def reading(self, record: SourceRecord) -> Reading:
        return Reading(record.mapping, self.robot(), not record.same_robot)

    def label_at(self, path: Path) -> str | None:
        """Even of a source whose record has been deleted since."""
        return next((label for label, at in self._locations().items() if self.workspace.root / at == path), None)

    def location(self, label: str) -> Path | None:
        known = self._locations().get(label)
        return self.workspace.root / known if known else None

    def open(self, label: str, record: SourceRecord) -> "Source":
        from foresightil.sources.source import Source

        path = self.location(label)
        if record.hub:  # which asks nothing of the Hub if the cache has all of it
            from foresightil.sources.hub import fetch

            path = fetch(record.hub.repo, record.hub.commit)[0]
            self._locate(label, path)
        if not path:
            raise SourceError("It is not on this machine.")
        return Source(path, record.kind, self.seen(label).parts)

    def listing(self, label: str, record: SourceRecord) -> list[ListedEpisode]:
        """What the source holds here, and what it holds for those who share the workspace.

        An episode leaves the list only when this machine saw it in the source, and then saw the source without it.
        """
        path, reading, last = self.location(label), self.reading(record), self.seen(label)
        if record.hub and path and path.name != record.hub.commit:  # someone else has pinned another
            path, last = None, Seen()
        now = last
        if not (path and path.exists()):
            self.offline[label] = (
                f"It is not at {path}. If it has moved, add it again." if path and not record.hub else ""
            )
        elif (last.signature, last.reading) != (files := signature(path), reading.key):
            try:
                now = self.survey(self.open(label, record), reading, files, last)
            except SourceError as error:  # an unmounted drive leaves an empty folder
                self.offline[label] = str(error)
        return self._share(label, last, now)

    def survey(self, source: "Source", reading: Reading, files: str, last: Seen) -> Seen:
        now = survey(source, reading, files, last, self.workspace.settings.threads)
        if last.shape != now.shape:
            # Another choice of arrays gives the same recordings new ids.
            same = {
                each.name: each for each in last.episodes if last.stamps.get(each.name, 0) == now.stamps.get(each.name)
            }
            Exclusions(self.workspace).carry_over(same, now.episodes)
        return keep_converted(last, now, self._is_stored)

    def seen(self, label: str) -> Seen:
        file = self._seen_file(label)
        return Seen.model_validate_json(file.read_bytes()) if file.exists() else Seen()

    def shared(self, label: str) -> list[ListedEpisode]:
        return read_shared(self._shared_file(label))

    def keep(self, label: str, record: SourceRecord, robot: RobotSpec, path: Path, seen: Seen) -> None:
        """The record comes last, since it is what makes a source count."""
        record_file = self.workspace.sources / f"{label}.yaml"
        if not record_file.exists():
            self._shared_file(label).unlink(missing_ok=True)  # of a source that was dropped
        # Beside the original it is a copy, and what it lacks was not removed by anyone.
        place = self.location(label)
        replaces = record_file.exists() and (record.hub or place == path or not (place and place.exists()))
        write_json(self._robot_file, robot.model_dump())
        self._share(label, self.seen(label) if replaces else Seen(), seen)
        self._locate(label, path)
        write_yaml(record_file, record.model_dump())

    def declare(self, label: str, record: SourceRecord, robot: RobotSpec, episodes: list[ListedEpisode]) -> None:
        """A source that is not on this machine."""
        write_json(self._robot_file, robot.model_dump())
        write_shared(self._shared_file(label), episodes)
        write_yaml(self.workspace.sources / f"{label}.yaml", record.model_dump())

    def forget(self, label: str) -> None:
        """Have the next listing read every episode again."""
        write_text(self._seen_file(label), self.seen(label).model_copy(update={"reading": ""}).model_dump_json())

    def _share(self, label: str, last: Seen, now: Seen) -> list[ListedEpisode]:
        shared = self.shared(label)
        here, names = {each.id for each in (*last.episodes, *now.episodes)}, {each.name for each in now.episodes}
        # Another's copy of an episode may be broken where ours is whole.
        others = [each for each in shared if each.id not in here and not (each.broken and each.name in names)]
        if now is not last and last.shape == now.shape and not still_there(last.episodes, now.episodes):
            # Another card at the same place, or a folder that was deleted and made again.
            stored = (each for each in last.episodes if not each.broken and self._is_stored(each))
            others += [
                each.model_copy(update={"name": f"earlier/{each.name}", "findings": [REPLACED]}) for each in stored
            ]
        episodes = [*now.episodes, *{(each.id, each.name): each for each in others}.values()]
        # Copies that only number their episodes differently must not keep rewriting each other's list.
        if {each.id: each.frames for each in episodes} != {each.id: each.frames for each in shared} or now is not last:
            write_shared(self._shared_file(label), episodes)
        if now is not last:
            write_text(self._seen_file(label), now.model_dump_json(exclude_defaults=True))
        return episodes

    def _is_stored(self, episode: ListedEpisode) -> bool:
        return any((key / episode.entry).is_dir() for key in self.workspace.store.glob("episodes/*"))

    def _locate(self, label: str, path: Path) -> None:
        inside = path.is_relative_to(self.workspace.root)
        location = path.relative_to(self.workspace.root) if inside else path
        others = {each: at for each, at in self._locations().items() if at != str(location)}
        write_json(self._locations_file, others | {label: str(location)})

    def _locations(self) -> dict[str, str]:
        return read_json(self._locations_file) if self._locations_file.exists() else {}

    def _seen_file(self, label: str) -> Path:
        return self.workspace.local / "listings" / f"{label}.json"

    def _shared_file(self, label: str) -> Path:
        return self.workspace.sources / f"{label}.jsonl"


@lru_cache(4096)
def _read_record(path: Path, _content: bytes) -> SourceRecord:
    record = validate(SourceRecord, read_yaml(path), f"data/sources/{path.name}")
    require_format(record.format, FORMAT, path.name)
    return record
