"""One row per episode: where it came from and what it is used for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from foresightil.errors import TrainingError
from foresightil.files import hash_value, replacing, require_format
from foresightil.spec import RobotSpec, Role
from foresightil.store.source_list import SourceList, require_same_robot

FORMAT = 1
MIN_TRAINING_EPISODES = 5

Split = Literal["train", "held_out"]


class EpisodeUse(BaseModel):
    """All that training knows of an episode. Where it lies is not part of that."""

    id: str
    role: Role
    task: str
    split: Split
    frames: int


class CatalogRow(EpisodeUse):
    source: str
    scripted: bool
    excluded: str | None


class Catalog(BaseModel):
    spec: RobotSpec | None
    rows: list[CatalogRow]

    @property
    def in_use(self) -> list[CatalogRow]:
        return [row for row in self.rows if not row.excluded]


def build_catalog(sources: SourceList) -> Catalog:
    """Every source's episodes in id order. One that was recorded in several places counts once."""
    rows: dict[str, CatalogRow] = {}
    specs: dict[str, RobotSpec] = {}
    held_out = sources.workspace.settings.dataset.held_out
    # Play comes first and keeps a shared episode: what someone marked as play must not be imitated.
    for label, record in sorted(sources.records().items(), key=lambda named: named[1].role != "play"):
        listing = sources.listing(label, record)
        specs[label] = listing.spec
        require_same_robot(label, listing.spec, *next(iter(specs.items())))
        for episode in listing.episodes:
            row = CatalogRow(
                id=episode.id,
                role=record.role,
                task=record.task,
                split=split_of(episode.id, held_out),
                frames=episode.frames,
                source=label,
                scripted=record.scripted,
                excluded=episode.broken,
            )
            rows.setdefault(episode.id, row)
    return Catalog(spec=next(iter(specs.values()), None), rows=[rows[key] for key in sorted(rows)])


def write_catalog(path: Path, catalog: Catalog) -> None:
    import pyarrow as pa  # late, since `scan` and `episodes` never touch the table
    import pyarrow.parquet as pq

    assert catalog.spec
    table = pa.Table.from_pylist([row.model_dump() for row in catalog.rows])
    with replacing(path) as draft:
        pq.write_table(
            table.replace_schema_metadata({"format": str(FORMAT), "spec": catalog.spec.model_dump_json()}), draft
        )


def read_catalog(path: Path) -> Catalog:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(path).read()
    require_format(int(table.schema.metadata[b"format"]), FORMAT, path)
    return Catalog(spec=RobotSpec.model_validate_json(table.schema.metadata[b"spec"]), rows=table.to_pylist())


def split_of(episode_id: str, held_out: float) -> Split:
    """Follows from the id alone, so that adding episodes never moves another across the split."""
    return "held_out" if int(hash_value(["split", episode_id])[:8], 16) < held_out * 16**8 else "train"


def require_enough(episodes: Sequence[EpisodeUse]) -> None:
    remedy = "Add demonstrations with `foresightil add SOURCE`, or make scripted ones with `foresightil record`."
    if not episodes:
        raise TrainingError(f"This workspace has no episodes. {remedy}")
    count = sum(episode.role == "expert" and episode.split == "train" for episode in episodes)
    if count < MIN_TRAINING_EPISODES:
        raise TrainingError(
            f"Too few episodes: training needs {MIN_TRAINING_EPISODES} expert episodes that are not held out, "
            f"and has {count}. Ten in all are enough. {remedy}"
        )
