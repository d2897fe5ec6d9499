"""Hash a bundle's files again, and every copy of its episodes that the workspace has."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from foresightil.audit.stored import Stored
from foresightil.audit.subject import Subject
from foresightil.bundle.layout import CARD
from foresightil.errors import BundleError, SourceError
from foresightil.files import CONFIG, file_names
from foresightil.progress import track
from foresightil.store.episodes import rehash
from foresightil.store.listing import usable
from foresightil.store.refill import LaidOut, local_dataset
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

type Check = tuple[str, str, str | None]
"""An episode's id, where a copy of it lies, and what is wrong with that copy."""


@dataclass
class Verification:
    files: int = 0
    copies: Counter[str] = field(default_factory=Counter)
    """How many episodes were hashed in each place."""
    faults: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def verify(subject: Subject) -> Verification:
    found = Verification(faults=list(subject.faults()))
    found.files = len(subject.bundle.hashes if subject.bundle else subject.lineage.steps[subject.id].files)
    if subject.bundle and (extra := set(file_names(subject.folder)) - {*subject.bundle.hashes, CONFIG, CARD}):
        found.unchecked.append(f"Files that are no part of the bundle, and are never read: {', '.join(sorted(extra))}.")
    try:
        stored = Stored(subject)
    except BundleError:
        if not found.faults:
            raise
        found.unchecked.append("The episodes, since their record cannot be read.")
        return found
    if not (workspace := subject.workspace):
        found.unchecked.append("The episodes, since this is not a workspace.")
        return found

    checks = [*_in_store(stored, workspace), *_in_dataset(stored, workspace), *_in_sources(stored, workspace, found)]
    if not checks and not subject.folder.resolve().is_relative_to(workspace.data.resolve()):
        found.unchecked.append("The episodes, since this workspace has none of them.")
        return found
    found.copies.update(place for _, place, _ in checks)
    somewhere = {key for key, *_ in checks}
    checks += [(key, "", "is not in the store, the dataset or a source") for key in stored.hashes.keys() - somewhere]
    found.faults += sorted(f"Episode {key} ({stored.labels[key]}) {fault}." for key, _, fault in checks if fault)
    return found


def _in_store(stored: Stored, workspace: Workspace) -> Iterator[Check]:
    folder = stored.store(workspace).folder
    if here := [use for use in stored.uses if (folder / use.entry).is_dir()]:
        with ThreadPoolExecutor(workspace.settings.threads) as pool:
            digests = pool.map(lambda use: rehash(folder / use.entry, stored.robot.cameras), here)
            for use, digest in zip(here, track(digests, "hashing the store", len(here)), strict=True):
                fault = f"differs in the store; delete {folder / use.entry}, and `run` makes it again"
                yield use.id, "store", None if digest == stored.hashes[use.id] else fault


def _in_dataset(stored: Stored, workspace: Workspace) -> Iterator[Check]:
    dataset, key = LaidOut(local_dataset(workspace)), stored.store(workspace).key
    ids = {f"{key}/{use.entry}": use.id for use in stored.uses}
    if here := [(number, ids[entry]) for number, entry in enumerate(dataset.entries) if entry in ids]:
        for number, episode in track(here, "hashing the dataset"):
            same = dataset.rehash(number) == stored.hashes[episode]
            yield episode, "dataset", None if same else "differs in data/lerobot, which `run` lays out again"


def _in_sources(stored: Stored, workspace: Workspace, found: Verification) -> Iterator[Check]:
    sources, held, expected = SourceList(workspace), set[str](), set[str]()
    listed = {label: stored.hashes.keys() & {each.id for each in sources.shared(label)} for label in sources.records()}
    anywhere = set().union(*listed.values())
    for label, ids in listed.items():
        # An episode may have had another label then. One that no source lists now has left the one that it had.
        left = {key for key, then in stored.labels.items() if then == label} - anywhere if ids else set()
        if not (ids and (path := sources.location(label)) and path.exists()):
            continue
        try:
            held |= usable(stored.reread(path, stored.labels[min(ids)], workspace.settings.threads)[2].episodes)
        except SourceError as error:
            found.faults.append(f"The source {label} cannot be read as it was: {error}")
            continue
        # What is listed, and was never seen here, is in someone else's copy of the source.
        expected |= left | (ids & {each.id for each in sources.seen(label).episodes})
    for key in stored.hashes.keys() & (held | expected):
        yield key, "sources", None if key in held else "was changed in its source, or removed from it"
    if anywhere and (rest := Counter(stored.labels[key] for key in stored.hashes.keys() - held - expected)):
        counts = ", ".join(f"{count:,} of {label}" for label, count in sorted(rest.items()))
        found.unchecked.append(f"Recordings that cannot be read on this machine: {counts}.")
