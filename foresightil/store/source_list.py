"""A workspace's sources: a record of each in git, its location on this machine, and a listing of its episodes."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from foresightil.errors import SourceError
from foresightil.files import hash_value, read_json, require_format, write_json
from foresightil.params_file import read_yaml, write_yaml
from foresightil.progress import console, track
from foresightil.settings import KeyMapping, Section, validate
from foresightil.sources.episode import ID_LENGTH, BrokenEpisodeError
from foresightil.spec import RobotSpec, Role
from foresightil.workspace import Workspace

if TYPE_CHECKING:
    from foresightil.sources.reader import Reader

FORMAT = 1
DEFAULT_TASK = "default"
READ_THREADS = 2


class SourceRecord(Section):
    format: int = FORMAT
    role: Role = "expert"
    task: str = Field(DEFAULT_TASK, min_length=1, max_length=1000)
    scripted: bool = False
    mapping: KeyMapping


class ListedEpisode(BaseModel):
    id: str
    frames: int
    broken: str | None = None


class Listing(BaseModel):
    """A source's episodes in its own order. It stands for as long as the files' sizes and times do."""

    signature: str
    spec: RobotSpec
    episodes: list[ListedEpisode]

    @property
    def usable_ids(self) -> set[str]:
        return {episode.id for episode in self.episodes if not episode.broken}


class SourceList:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._locations_file = workspace.local / "locations.json"

    def records(self) -> dict[str, SourceRecord]:
        records = {}
        for path in sorted(self.workspace.sources.glob("[!.]*.yaml")):
            records[path.stem] = validate(SourceRecord, read_yaml(path), f"data/sources/{path.name}")
            require_format(records[path.stem].format, FORMAT, path.name)
        return records

    def location(self, label: str) -> Path:
        return self.workspace.root / self._locations().get(label, f"data/raw/{label}.zarr")

    def open(self, label: str) -> "Reader":
        # Imported late: with nothing new to read, a run never loads a format's library.
        from foresightil.sources.formats import open_source

        if not (path := self.location(label)).exists():
            raise SourceError(
                f"The source {label} is not at {path}. Tell where it is with `foresightil add PATH`, "
                f"or drop it by deleting data/sources/{label}.yaml."
            )
        return open_source(path)

    def listing(self, label: str, record: SourceRecord) -> Listing:
        """The source's episodes, read again only if its files changed. An absent source keeps its last listing."""
        path, known = self.location(label), self._last_listing(label)
        if known and not path.exists():
            console.print(f"The source {label} is not at {path}; keeping the episodes that it last held.")
            return known
        if known and known.signature == _signature(path, record.mapping):
            return known
        listing = list_episodes(self.open(label), path, record.mapping)
        write_json(self._listing_file(label), listing.model_dump())
        return listing

    def add(self, path: Path, listing: Listing, **fields: Any) -> tuple[str, bool]:
        """Keep a source, and return its label and whether it is new. A known one changes only in `fields`."""
        records = self.records()
        known = self._same_source(path, listing, records)
        for other in records.keys() - {known}:
            if theirs := self._last_listing(other):
                require_same_robot(path.name, listing.spec, other, theirs.spec)
        label = known or next(name for name in _labels(path) if name not in records)
        record = validate(SourceRecord, (records[label].model_dump() if known else {}) | fields, "these options")
        inside = path.is_relative_to(self.workspace.root)
        location = path.relative_to(self.workspace.root) if inside else path
        write_json(self._locations_file, self._locations() | {label: str(location)})
        write_json(self._listing_file(label), listing.model_dump())
        write_yaml(self.workspace.sources / f"{label}.yaml", record.model_dump())
        return label, known is None

    def label_at(self, path: Path) -> str | None:
        return next((label for label in self.records() if self.location(label).resolve() == path), None)

    def _same_source(self, path: Path, listing: Listing, records: dict[str, SourceRecord]) -> str | None:
        """The label of the source that this one is, or is a moved, copied or grown version of."""
        if label := self.label_at(path):
            return label
        for label in records:
            last, gone = self._last_listing(label), not self.location(label).exists()
            if last is None and gone and label == next(_labels(path)):
                return label  # a fresh clone has the record and nothing else
            if last and (last.usable_ids == listing.usable_ids or (gone and last.usable_ids < listing.usable_ids)):
                return label
        return None

    def _locations(self) -> dict[str, str]:
        return read_json(self._locations_file) if self._locations_file.exists() else {}

    def _listing_file(self, label: str) -> Path:
        return self.workspace.local / "listings" / f"{label}.json"

    def _last_listing(self, label: str) -> Listing | None:
        file = self._listing_file(label)
        return Listing.model_validate_json(file.read_bytes()) if file.exists() else None


def list_episodes(reader: "Reader", path: Path, mapping: KeyMapping) -> Listing:
    """Read every episode once, to name it by its content and to find the broken ones."""

    def listed(position: int) -> ListedEpisode:
        try:
            episode = reader.episode(position, mapping)
            return ListedEpisode(id=episode.content_id(), frames=len(episode.action))
        except BrokenEpisodeError as error:
            reason = f"episode {position} of its source: {error}"
            return ListedEpisode(id=hash_value([path.name, reason])[:ID_LENGTH], frames=0, broken=reason)

    signature, spec = _signature(path, mapping), reader.spec(mapping)
    with ThreadPoolExecutor(READ_THREADS) as pool:
        count = reader.episode_count
        episodes = list(track(pool.map(listed, range(count)), f"reading {path.name}", count))
    listing = Listing(signature=signature, spec=spec, episodes=episodes)
    if not listing.usable_ids:
        raise SourceError(f"{path.name} has no usable episodes: {episodes[0].broken}.")
    return listing


def require_same_robot(name: str, spec: RobotSpec, other_name: str, other_spec: RobotSpec) -> None:
    if spec != other_spec:
        raise SourceError(
            f"{name} does not fit this workspace, which is for one robot.\n"
            f"  {name}: {spec}\n  {other_name}: {other_spec}\n"
            "Choose other arrays with --camera, --state and --action, or make another workspace."
        )


def _signature(path: Path, mapping: KeyMapping) -> str:
    files = [str(path)] if path.is_file() else [f"{at}/{name}" for at, _, names in os.walk(path) for name in names]
    stats = zip(sorted(files), map(os.stat, sorted(files)), strict=True)
    return hash_value([mapping.model_dump(), [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats]])


def _labels(path: Path) -> Iterator[str]:
    stem = re.sub(r"(\.zarr|\.zip)+$", "", path.name.lower())
    label = re.sub(r"[^\w-]+", "-", stem).strip("-")[:60] or "source"
    yield label
    yield from (f"{label}-{number}" for number in range(2, 1_000_000))
