"""The episodes in numbers: where they came from, and what was set aside."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from foresightil.store.catalog import Catalog, CatalogRow
from foresightil.text import by_kind


class Tally(NamedTuple):
    """All but `left_out` count episodes in use."""

    name: str
    expert: int
    play: int
    held_out: int
    left_out: int
    frames: int

    @classmethod
    def of(cls, name: str, rows: Sequence[CatalogRow]) -> Self:
        used = [row for row in rows if not row.excluded]
        expert, held_out = sum(row.role == "expert" for row in used), sum(row.split == "held_out" for row in used)
        return cls(name, expert, len(used) - expert, held_out, len(rows) - len(used), sum(row.frames for row in used))


class Remark(NamedTuple):
    place: str
    text: str


@dataclass(frozen=True)
class Data:
    """Each list starts with its largest."""

    total: Tally
    sources: list[Tally]
    tasks: list[Tally]
    set_aside: list[list[Remark]]
    """These three have a list for each kind of remark."""
    excluded: list[list[Remark]]
    findings: list[list[Remark]]

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        left_out = [(row, Remark(row.place, row.excluded)) for row in catalog.rows if row.excluded]
        return cls(
            Tally.of("all", catalog.rows),
            _tallies(catalog.rows, lambda row: row.source),
            _tallies([row for row in catalog.rows if not row.broken], lambda row: row.task),
            _kinds([remark for row, remark in left_out if row.set_aside]),
            _kinds([remark for row, remark in left_out if not row.set_aside]),
            _kinds([Remark(row.place, finding) for row in catalog.in_use for finding in row.findings]),
        )


def _tallies(rows: Sequence[CatalogRow], name: Callable[[CatalogRow], str]) -> list[Tally]:
    groups = defaultdict(list)
    for row in rows:
        groups[name(row)].append(row)
    return sorted((Tally.of(*each) for each in groups.items()), key=lambda each: (-each.frames, each.name))


def _kinds(remarks: Sequence[Remark]) -> list[list[Remark]]:
    return sorted(by_kind(remarks, lambda remark: remark.text), key=len, reverse=True)
