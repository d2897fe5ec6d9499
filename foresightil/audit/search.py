"""Find every bundle that an episode had a part in."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foresightil.audit.uses import UseTable, had_a_part
from foresightil.bundle.finding import find_bundle
from foresightil.bundle.layout import LINEAGE, BundleFiles
from foresightil.bundle.lineage import Lineage
from foresightil.errors import BundleError, ForesightError, SourceError
from foresightil.hub import named_on_hub
from foresightil.pipeline.history import History
from foresightil.workspace import Workspace

MIN_PREFIX = 4


@dataclass
class Place:
    """One bundle, with everywhere that it lies."""

    lineage: Lineage
    locations: list[str] = field(default_factory=list)


def bundles_with(name: str, also: str | None) -> dict[str, Any]:
    """In this workspace and its history, and in `also`: every version of a Hub repository, one of them, or a folder."""
    workspace = Workspace.around(Path.cwd()) if also else Workspace.find()
    places, unreadable = dict[str, Place](), list[str]()
    for location, where in [*_in_workspace(workspace), *_given(also)]:
        try:
            if isinstance(where, BundleError):
                raise where
            bundle = where if isinstance(where, BundleFiles) else BundleFiles.open(where)
            if bundle.id not in places:
                places[bundle.id] = Place(Lineage.of(bundle, LINEAGE))
            places[bundle.id].locations.append(location)
        except BundleError as error:
            unreadable.append(str(error))

    episode, trace = _identify(name.strip().rstrip(","), list(places.values()), workspace)
    found = []
    for key, place in places.items():
        traces, table = place.lineage.episodes, UseTable(place.lineage)
        # With its video encoded again it has another id, and is still the same demonstration.
        same = [each for each, theirs in traces.items() if theirs == trace] if trace else []
        for each in dict.fromkeys([episode] * (episode in traces) + same):
            if had_a_part(uses := table.of(each)):
                found.append({"id": key, "locations": place.locations, "episode": each, **uses})
    return {"episode": episode, "bundles": found, "searched": len(places), "unreadable": unreadable}


def _in_workspace(workspace: Workspace | None) -> Iterator[tuple[str, Path]]:
    if workspace:
        for folder in History(workspace).bundles():
            yield time.strftime("history, %Y-%m-%d %H:%M", time.localtime(folder.stat().st_mtime)), folder
        if (workspace.data / "bundle").exists():
            yield "data/bundle", workspace.data / "bundle"


def _given(given: str | None) -> list[tuple[str, BundleFiles | BundleError]]:
    if not given:
        return []
    if not (named := named_on_hub(given)) or named["revision"]:
        return [((bundle := find_bundle(given, only=[LINEAGE])).title, bundle)]
    from huggingface_hub.utils import disable_progress_bars

    from foresightil.bundle.published import AT_ONCE, Published, versions

    def fetch(version: str) -> tuple[str, BundleFiles | BundleError]:
        published = Published.resolved(given, version)
        try:
            return str(published), published.files(only=[LINEAGE])
        except BundleError as error:
            return str(published), error

    with disable_progress_bars(), ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(fetch, versions(given) or ["main"]))


def _identify(name: str, places: list[Place], workspace: Workspace | None) -> tuple[str, str]:
    """Its id and trace. A slip must not be answered with "nothing to retrain"."""
    prefix = name.lower() if len(name) >= MIN_PREFIX else None
    known = {key: trace for place in places for key, trace in place.lineage.episodes.items()}
    matches = {key: trace for key, trace in known.items() if prefix and key.startswith(prefix)}
    if not matches and workspace:
        from foresightil.store.source_list import SourceList  # late: an id that a bundle knows needs none of this

        sources = SourceList(workspace)
        matches = {
            each.id: each.trace if each.moving else ""
            for label in sources.records()
            for each in sources.shared(label)
            if name == f"{label}:{each.name}" or (prefix and each.id.startswith(prefix))
        }
    if len(matches) > 1:
        raise ForesightError(f"{len(matches)} episodes match {name!r}. Give more of the id.")
    if not matches:
        raise SourceError(
            f"There is no episode {name!r} here or in the {len(places)} bundles that were searched. "
            "Give an id, or SOURCE:NAME, from `foresightil episodes` or `foresightil audit`."
        )
    return matches.popitem()
