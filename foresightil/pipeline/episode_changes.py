"""How the episodes differ from those of the last run, in the user's terms."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Self

from foresightil.store.catalog import Catalog, EpisodeUse, read_catalog
from foresightil.workspace import Workspace


@dataclass(frozen=True)
class EpisodeChanges:
    new: int
    retired: int
    excluded: int
    included: int
    changed: int
    broken: int

    @classmethod
    def since_last_run(cls, workspace: Workspace, catalog: Catalog) -> Self:
        last = Catalog(spec=None, rows=[])
        with suppress(OSError, ValueError, KeyError, TypeError):  # it is about to be written again
            last = read_catalog(workspace.data / "catalog.parquet")
        now, then = ({row.id: row for row in each.rows} for each in (catalog, last))
        both, fields = [(now[key], then[key]) for key in now.keys() & then], EpisodeUse.model_fields.keys()
        return cls(
            new=sum(not now[key].excluded for key in now.keys() - then),
            retired=sum(not then[key].excluded for key in then.keys() - now),
            excluded=sum(bool(row.excluded and not old.excluded) for row, old in both),
            included=sum(bool(old.excluded and not row.excluded) for row, old in both),
            changed=sum(any(getattr(row, field) != getattr(old, field) for field in fields) for row, old in both),
            broken=sum(now[key].broken for key in now.keys() - then),
        )

    def __str__(self) -> str:
        told = [f"{count} {kind} episode{'s' * (count != 1)}" for kind, count in asdict(self).items() if count]
        return ", ".join(told) or "the episodes' names or notes changed"
