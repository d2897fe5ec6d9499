"""Exclude episodes, and take them back."""

from collections.abc import Sequence

from foresightil.errors import SourceError
from foresightil.sources.listed import ListedEpisode
from foresightil.store.catalog import OTHER_UNITS, CatalogRow, build_catalog
from foresightil.store.exclusions import Exclusions
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

MIN_PREFIX = 4


def exclude_episodes(workspace: Workspace, names: Sequence[str], why: str) -> list[CatalogRow]:
    with workspace.locked():
        rows, listed = _find(workspace, names)
        exclusions = Exclusions(workspace)
        for row in rows:
            if not row.broken:
                exclusions.exclude(listed[row.id], why, listed.values())
    return rows


def include_episodes(workspace: Workspace, names: Sequence[str]) -> list[CatalogRow]:
    with workspace.locked():
        rows, listed = _find(workspace, names)
        for row in rows:
            if row.broken:
                raise SourceError(f"{row.place} is broken: {row.excluded}. It comes back when its files are mended.")
            if row.excluded == OTHER_UNITS:
                raise SourceError(f"{row.place}: {row.excluded}. To use it, add its source again with --same-robot.")
        exclusions = Exclusions(workspace)
        for row in rows:
            exclusions.include(listed[row.id])
    return rows


def _find(workspace: Workspace, names: Sequence[str]) -> tuple[list[CatalogRow], dict[str, ListedEpisode]]:
    """Every name is looked up before anything changes."""
    sources = SourceList(workspace)
    catalog = build_catalog(sources, check_ranges=False)  # excluding may be the cure for ranges that do not fit
    places = {f"{label}:{each.name}": each for label in sources.records() for each in sources.shared(label)}
    listed = {each.id: each for label in sources.records() for each in sources.shared(label)}
    by_name = {row.id: row for row in catalog.rows}
    by_name |= {place: by_name[each.id] for place, each in places.items() if each.id in by_name}
    by_name |= {row.place: row for row in catalog.rows}
    found = {}
    for name in (each.strip().rstrip(",") for each in names):
        rows = [by_name[name]] if name in by_name else []
        if not rows and len(name) >= MIN_PREFIX:
            rows = [row for row in catalog.rows if row.id.startswith(name.lower())]
        if len(rows) != 1:
            problem = f"{len(rows)} episodes start with {name!r}" if rows else f"There is no episode {name!r}"
            raise SourceError(f"{problem}. Give an id, or SOURCE:NAME, from `foresightil episodes`. Nothing changed.")
        found[rows[0].id] = rows[0]
    return list(found.values()), listed
