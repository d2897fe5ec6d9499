"""Exclude episodes, and take them back."""

from collections import defaultdict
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
        rows, listed = find_episodes(workspace, names)
        if broken := next((row for row in rows if row.broken), None):
            raise SourceError(
                f"{broken.place} cannot be read, so it is set aside already and could not be recognised later. "
                "To keep it out for good, remove it from its source. Nothing changed."
            )
        exclusions = Exclusions(workspace)
        for row in rows:
            exclusions.exclude(listed[row.id], why, listed.values())
    return rows


def include_episodes(workspace: Workspace, names: Sequence[str]) -> list[CatalogRow]:
    with workspace.locked():
        rows, listed = find_episodes(workspace, names)
        for row in rows:
            if row.broken:
                raise SourceError(f"{row.place} is broken: {row.excluded}. It comes back when its files are mended.")
            if row.excluded == OTHER_UNITS:
                raise SourceError(f"{row.place}: {row.excluded}. To use it, add its source again with --same-robot.")
        exclusions = Exclusions(workspace)
        for row in rows:
            exclusions.include(listed[row.id])
    return rows


def find_episodes(workspace: Workspace, names: Sequence[str]) -> tuple[list[CatalogRow], dict[str, ListedEpisode]]:
    """Every name is looked up before anything changes."""
    sources = SourceList(workspace)
    catalog = build_catalog(sources, check_ranges=False)  # excluding may be the cure for ranges that do not fit
    listings = {label: sources.shared(label) for label in sources.records()}
    listed, by_id = (
        {each.id: each for part in listings.values() for each in part},
        {row.id: row for row in catalog.rows},
    )
    named = defaultdict(set, {key: {key} for key in by_id})
    places = [(f"{label}:{each.name}", each.id) for label, part in listings.items() for each in part]
    for place, key in (*places, *((row.place, row.id) for row in catalog.rows)):
        if key in by_id:
            named[place].add(key)
    found = {}
    for name in (each.strip().rstrip(",") for each in names):
        rows = [by_id[key] for key in named[name]]
        if not rows and len(name) >= MIN_PREFIX:
            rows = [row for row in catalog.rows if row.id.startswith(name.lower())]
        if len(rows) != 1:
            problem = f"{len(rows)} episodes match {name!r}" if rows else f"There is no episode {name!r}"
            raise SourceError(f"{problem}. Give an id, or SOURCE:NAME, from `foresightil episodes`. Nothing changed.")
        found[rows[0].id] = rows[0]
    return list(found.values()), listed
