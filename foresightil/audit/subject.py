"""What is audited: a bundle here or on the Hub, or one stage's checkpoint."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from foresightil.bundle.checkpoint import RECORD, SEAL, own_files, read_lineage
from foresightil.bundle.finding import find_bundle
from foresightil.bundle.goals import GOALS
from foresightil.bundle.inventory import Inventory
from foresightil.bundle.layout import EPISODES, LINEAGE, PUBLICATION, REMEDY, BundleFiles
from foresightil.bundle.lineage import Lineage
from foresightil.bundle.publication import Publication, Results
from foresightil.errors import BundleError
from foresightil.files import HASH_SHOWN, WEIGHTS, hash_value
from foresightil.hub import named_on_hub
from foresightil.pipeline.history import History
from foresightil.workspace import Workspace

RECORDS = (LINEAGE, EPISODES, PUBLICATION, GOALS)
_HASH = re.compile(r"[0-9a-f]{6,64}")


@dataclass
class Subject:
    title: str
    folder: Path
    bundle: BundleFiles | None
    """None for a checkpoint."""
    workspace: Workspace | None
    """The one that it lies in, or else the current one."""

    @property
    def kind(self) -> str:
        return "bundle" if self.bundle else "checkpoint"

    @property
    def id(self) -> str:
        return self.bundle.id if self.bundle else self.lineage.heads[0]

    @property
    def lineage(self) -> Lineage:
        return self._records[0]

    @property
    def inventory(self) -> Inventory:
        return self._records[1]

    @cached_property
    def publication(self) -> Publication | None:
        if not (self.bundle and PUBLICATION in self.bundle.hashes):
            return None
        return Publication.of(self.bundle, PUBLICATION)

    @cached_property
    def results(self) -> Results | None:
        if self.publication and self.publication.results:
            return self.publication.results
        return History(self.workspace).results(self.id) if self.workspace else None

    def faults(self) -> Iterator[str]:
        """Of its own files."""
        if self.bundle:
            yield from (fault for _, fault in self.bundle.faults())
        elif hash_value(now := own_files(self.folder)) != self.id:
            then = self.lineage.steps[self.id].files
            for name in [name for name in then if now.get(name) != then[name]] if then else ["Something"]:
                yield f"{name} in the checkpoint {self.title} is {'altered' if name in now or not then else 'missing'}."

    def __str__(self) -> str:
        return f"{self.kind} {self.id[:HASH_SHOWN]} ({self.title})"

    @cached_property
    def _records(self) -> tuple[Lineage, Inventory]:
        if self.bundle:
            lineage, inventory = Lineage.of(self.bundle, LINEAGE), Inventory.of(self.bundle, EPISODES)
        else:
            lineage, inventory = read_lineage(self.folder)
        if [episode["id"] for episode in inventory.episodes] != list(lineage.episodes):
            raise BundleError(f"{LINEAGE} and {EPISODES} of {self.title} list different episodes. {REMEDY}")
        if "features" not in lineage.current:
            raise BundleError(f"{self.title} was made from no episodes.")
        return lineage, inventory


def find_subject(given: str | None, verifying: bool = False) -> Subject:
    """Unless it is being verified, it must be whole: the lineage says nothing of other weights than its own."""
    here = Workspace.around(Path.cwd())
    if given and named_on_hub(given):
        bundle = find_bundle(given, only=None if verifying else RECORDS)
        return Subject(bundle.title, bundle.folder, bundle, here)
    folder = _folder(given, here)
    title = str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)
    own = None if (folder / RECORD).exists() or (folder / SEAL).exists() else BundleFiles.open(folder, title)
    subject = Subject(title, folder, own, Workspace.around(folder.absolute()) or here)
    if not verifying and (fault := next(subject.faults(), None)):
        raise BundleError(f"{fault} `foresightil audit --verify` lists all that differs.")
    return subject


def _folder(given: str | None, here: Workspace | None) -> Path:
    if given is None:
        return Workspace.find().data / "bundle"
    path = Path(given).expanduser()
    if not path.exists() and here and _HASH.fullmatch(given):
        if len(found := list(History(here).folder.glob(f"*/{given}*/"))) != 1:
            raise BundleError(f"{len(found) or 'No'} bundles or models in this workspace's history start with {given}.")
        return found[0]
    if (path / "params.yaml").is_file():
        return path / "data" / "bundle"
    if path.is_file() or (path / WEIGHTS).is_file():  # one model's file or folder, within a bundle or a checkpoint
        return next((at for at in (path, *path.absolute().parents[:3]) if (at / LINEAGE).is_file()), path)
    return path
