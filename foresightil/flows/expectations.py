"""What a worker must have in common with the command, so that its results are the command's."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from foresightil.errors import ForesightError
from foresightil.pipeline.fingerprint import code_fingerprint
from foresightil.pipeline.graph import read_graph
from foresightil.pipeline.stage import LIBRARIES, library_versions
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

SHARE = "Workers need the workspace, the store and the sources on shared storage, at the same paths."
SAME = "Install the same on every machine, best from one shared environment, and leave it alone during a run."


@dataclass(frozen=True)
class Expectations:
    marks: dict[str, Path]
    """Folders that the command has just made, by what they lie in: a mere copy at the same path lacks them."""
    sources: dict[str, Path]
    libraries: dict[str, str]
    code: dict[str, str]

    @classmethod
    def here(cls, workspace: Workspace, workspace_mark: Path, store_mark: Path) -> Self:
        sources = SourceList(workspace)
        places = {label: sources.location(label) for label in sources.records()}
        return cls(
            {f"the workspace {workspace.root}": workspace_mark, f"the store {workspace.store}": store_mark},
            {label: path for label, path in places.items() if path and os.access(path, os.R_OK)},
            library_versions(LIBRARIES),
            {name: code_fingerprint(name) for name in read_graph(workspace)},
        )

    def require(self) -> None:
        """Called on a worker."""
        worker = f"A worker on {platform.node()}"
        for what, mark in self.marks.items():
            if not os.access(mark, os.W_OK):
                fault = "may not write to" if os.access(mark, os.F_OK) else "does not see"
                raise ForesightError(f"{worker} {fault} {what}. {SHARE}")
        for label, path in self.sources.items():
            if not os.access(path, os.R_OK):
                raise ForesightError(f"{worker} does not see the source {label} at {path}. {SHARE}")
        for name, version in library_versions(self.libraries).items():
            if version != self.libraries[name]:
                raise ForesightError(f"{worker} has {name} {version}, and this command {self.libraries[name]}. {SAME}")
        if other := [name for name, code in self.code.items() if code_fingerprint(name) != code]:
            raise ForesightError(f"{worker} has other foresightil code than this command, for {other[0]}. {SAME}")
