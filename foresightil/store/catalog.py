"""One row per episode: where it came from and what it is used for."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from foresightil.errors import TrainingError
from foresightil.files import hash_value, replacing, require_format
from foresightil.sources.listed import REENCODED, ListedEpisode, Span, covered, entry_name
from foresightil.spec import RobotSpec, Role
from foresightil.store.exclusions import Exclusions
from foresightil.store.ranges import Ranges, in_other_units
from foresightil.store.rates import require_resamplable
from foresightil.store.source_list import SourceList, SourceRecord

FORMAT = 1
MIN_EPISODES, MIN_TRAINING_EPISODES = 5, 3
MAX_COPIES = 20
DEFAULT_TASK = "default"
OTHER_UNITS = "its state is on another scale than the rest of its source, as degrees are to radians"
ADD_MORE = "Add demonstrations with `foresightil add SOURCE`, or make scripted ones with `foresightil record`."

Split = Literal["train", "held_out"]


class EpisodeUse(BaseModel):
    """All that training knows of an episode. Where it lies is not part of that."""

    id: str
    role: Role
    task: str
    split: Split
    frames: int
    timing: str = ""
    moving: Span | None = None
    operator: list[Span] | None = None
    seen: list[Span] | None = Field(None, exclude_if=lambda spans: spans is None)
    """Left out where every frame was, so that it changes no hash of those episodes."""
    succeeded: bool | None = Field(None, exclude_if=lambda flag: flag is None)
    """None, and likewise left out, where the recording does not say."""

    @property
    def entry(self) -> str:
        return entry_name(self.id, self.timing)

    def by_expert(self) -> np.ndarray:
        """For each frame, whether it is one to learn from rather than play."""
        return covered(self.operator, self.frames) & (self.role == "expert")

    def was_seen(self) -> np.ndarray:
        """For each frame, whether it was really observed. Behind a server, only the first of each chunk is."""
        return covered(self.seen, self.frames)


class CatalogRow(EpisodeUse):
    source: str
    name: str
    trace: str = ""
    """A hash of its state and actions, if the robot moves: it finds the episode again after its video is re-encoded."""
    findings: list[str]
    excluded: str | None
    broken: bool

    @property
    def set_aside(self) -> bool:
        """Excluded for a fault of its own, and not by the user."""
        return self.broken or self.excluded == OTHER_UNITS

    @property
    def place(self) -> str:
        return f"{self.source}:{self.name}"


class Catalog(BaseModel):
    spec: RobotSpec | None
    rows: list[CatalogRow]
    sources: dict[str, SourceRecord] = {}

    @property
    def in_use(self) -> list[CatalogRow]:
        return [row for row in self.rows if not row.excluded]

    @property
    def taught_tasks(self) -> set[str]:
        return {row.task for row in self.in_use if row.role == "expert" and row.split == "train"}


def build_catalog(sources: SourceList, check_ranges: bool = True) -> Catalog:
    """Every source's episodes in id order. One that was recorded in several places counts once."""
    if not (records := sources.records()):
        return Catalog(spec=None, rows=[])
    spec, exclusions = sources.robot(), Exclusions(sources.workspace)
    rows: dict[str, CatalogRow] = {}
    ranges = Ranges(spec)
    by_trace: dict[str, list[tuple[ListedEpisode, CatalogRow]]] = defaultdict(list)
    for label, record in records.items():
        listing = sources.listing(label, record)
        odd = set() if record.same_robot else in_other_units(listing, spec)
        kept = [episode for episode in listing if not exclusions.reason(episode)] if check_ranges else []
        if not record.resample:
            require_resamplable(label, kept, spec)  # dataset.fps may have changed since `add`
        if check_ranges and not record.same_robot:
            # `add` has checked this, but not against a source that came through a merge.
            ranges.require_fit(label, kept, units_only=True)
            ranges.take(label, kept)
        for episode in listing:
            reason = episode.broken or exclusions.reason(episode) or (OTHER_UNITS if episode.id in odd else None)
            row = _row(episode, label, record, reason, sources.workspace.settings.dataset.held_out)
            if episode.broken:
                row.id = hash_value([label, episode.id])[: len(episode.id)]
            if (first := rows.setdefault(row.id, row)) is not row:
                # What someone marked as play must not be imitated.
                rows[row.id], second = (row, first) if (row.role, first.role) == ("play", "expert") else (first, row)
                rows[row.id].findings = [*first.findings, f"a duplicate, counted once: also {second.place}"]
                marks = [each.succeeded for each in (first, row) if each.succeeded is not None]
                rows[row.id].succeeded = min(marks, default=None)
            elif episode.moving:
                _note_copies(episode, row, by_trace[episode.trace])
    return Catalog(spec=spec, rows=[rows[key] for key in sorted(rows)], sources=records)


def _row(episode: ListedEpisode, label: str, record: SourceRecord, excluded: str | None, held_out: float) -> CatalogRow:
    return CatalogRow(
        id=episode.id,
        role="play" if episode.succeeded is False or episode.operator == [] else record.role,
        # Two spellings that look the same must not become two tasks.
        task=unicodedata.normalize("NFC", record.task or episode.task or DEFAULT_TASK).replace("\xa0", " "),
        split=split_of(episode.id, held_out),
        frames=episode.frames,
        timing=episode.timing,
        moving=episode.moving,
        operator=episode.operator,
        seen=episode.seen,
        succeeded=episode.succeeded,
        source=label,
        name=episode.name,
        trace=episode.trace if episode.moving else "",
        findings=episode.findings,
        excluded=excluded,
        broken=bool(episode.broken),
    )


def _note_copies(episode: ListedEpisode, row: CatalogRow, same_trace: list[tuple[ListedEpisode, CatalogRow]]) -> None:
    if original := next((at for other, at in same_trace[:MAX_COPIES] if episode.distance(other) < REENCODED), None):
        row.findings = [*row.findings, f"a duplicate, with its video encoded again: of {original.place}"]
    same_trace.append((episode, row))


def write_catalog(path: Path, catalog: Catalog) -> None:
    import pyarrow as pa  # late, since `scan` and `episodes` never touch the table
    import pyarrow.parquet as pq

    # The first row names the columns.
    optional = {key: None for key in ("seen", "succeeded") for row in catalog.rows if getattr(row, key) is not None}
    table = pa.Table.from_pylist([optional | row.model_dump() for row in catalog.rows])
    described = {"format": str(FORMAT), "catalog": catalog.model_dump_json(exclude={"rows"})}
    with replacing(path) as draft:
        pq.write_table(table.replace_schema_metadata(described), draft)


def read_catalog(path: Path) -> Catalog:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(path).read()
    require_format(int(table.schema.metadata[b"format"]), FORMAT, path)
    return Catalog(**json.loads(table.schema.metadata[b"catalog"]), rows=table.to_pylist())


def split_of(episode_id: str, held_out: float) -> Split:
    """Follows from the id alone, so that adding episodes never moves another across the split."""
    return "held_out" if int(hash_value(["split", episode_id])[:8], 16) < held_out * 16**8 else "train"


def require_any(episodes: Sequence[EpisodeUse]) -> None:
    if not episodes:
        raise TrainingError(f"This workspace has no episodes in use. {ADD_MORE}")


def require_enough(episodes: Sequence[EpisodeUse]) -> None:
    require_any(episodes)
    splits = [episode.split for episode in episodes if episode.role == "expert"]
    if len(splits) < MIN_EPISODES or splits.count("train") < MIN_TRAINING_EPISODES:
        raise TrainingError(
            f"Too few episodes: training needs {MIN_EPISODES} expert episodes, {MIN_TRAINING_EPISODES} of them not "
            f"held out, and has {len(splits)} and {splits.count('train')}. {ADD_MORE}"
        )
