"""Free the store's entries that nothing uses. An episode's last copy is freed only once its owner removed it."""

from dataclasses import dataclass
from pathlib import Path

from foresightil.files import remove_folder
from foresightil.pipeline.leftovers import age, leftovers
from foresightil.sources.listed import ID_LENGTH
from foresightil.store.catalog import build_catalog
from foresightil.store.claims import other_claims, own_claim
from foresightil.store.episodes import EpisodeStore
from foresightil.store.refill import LaidOut, local_dataset
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

CHECKPOINT_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Freed:
    episodes: int
    features: int
    leftovers: int
    bytes: int


def collect_garbage(workspace: Workspace, dry_run: bool = False) -> Freed:
    with workspace.locked():
        sources = SourceList(workspace)
        catalog = build_catalog(sources, check_ranges=False)
        key = EpisodeStore(workspace.store, catalog.spec, workspace.settings.dataset.crf).key if catalog.spec else ""
        in_use = {row.entry for row in catalog.in_use}
        remakable = _remakable(sources)
        needed = {row.id: row for row in catalog.rows if not row.excluded or row.id not in remakable}

        def is_needed(entry: Path) -> bool:
            if not (row := needed.get(entry.name[:ID_LENGTH])):
                return False
            # One that was made with other settings goes once it can be, or has been, made with today's.
            today = workspace.store / "episodes" / key / row.entry
            return entry == today or not (today.exists() or row.id in remakable)

        laid_out = set(LaidOut(local_dataset(workspace)).entries)
        episodes = [each for each in _unclaimed(workspace, "episodes", laid_out) if not is_needed(each)]
        used = own_claim(workspace, "features")
        keys = {entry.partition("/")[0] for entry in used}
        # Those of a run that stopped halfway are claimed too; those of an episode just included again are not yet.
        features = [
            each
            for each in _unclaimed(workspace, "features", used)
            if not (each.parent.name in keys and each.name in in_use)
        ]
        rest = leftovers(workspace) + [
            each for each in workspace.checkpoints.glob("*") if age(each) > CHECKPOINT_SECONDS
        ]
        paths = [*episodes, *features, *rest]
        size = sum(file.stat().st_size for path in paths for file in path.rglob("*") if file.is_file())
        for path in [] if dry_run else paths:
            remove_folder(path)
    return Freed(len(episodes), len(features), len(rest), size)


def _remakable(sources: SourceList) -> set[str]:
    """The episodes that can be read from their sources now."""
    online = sources.records().keys() - sources.offline
    return {episode.id for label in online for episode in sources.seen(label).readable}


def _unclaimed(workspace: Workspace, kind: str, own: set[str]) -> list[Path]:
    claimed = own | other_claims(workspace, kind)
    entries = workspace.store.glob(f"{kind}/v[0-9]*-*/[0-9a-f]*")
    return [entry for entry in entries if f"{entry.parent.name}/{entry.name}" not in claimed]
