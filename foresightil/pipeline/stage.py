"""What a stage is given: its own settings and inputs as `dvc.yaml` declares them, and nothing else."""

import platform
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, Self

from foresightil.bundle.checkpoint import hash_made
from foresightil.errors import ForesightError
from foresightil.files import hash_value
from foresightil.pipeline.graph import leading_to, read_graph
from foresightil.pipeline.pinned import pinned_parent
from foresightil.settings import Resources, Settings
from foresightil.workers import Spread
from foresightil.workspace import Workspace

LIBRARIES = ("foresightil", "python", "torch", "numpy", "av")


def run_stage(workspace: Workspace, name: str) -> Counter[str]:
    """Without recording it. Returns how many episodes it converted and encoded."""
    leading_to(read_graph(workspace), name)
    stage = Stage(workspace, name).perform()
    stage.tidy()
    return stage.counts


class Stage:
    def __init__(self, workspace: Workspace, name: str, parent: Path | None = None) -> None:
        """`parent` is the folder of the model that a warm start goes on from."""
        self.workspace, self.name, self.parent = workspace, name, parent or pinned_parent(workspace, name)
        self.counts = Counter[str]()
        self.tidying: list[Callable[[], None]] = []
        self.libraries: tuple[str, ...] = ()
        """Those that its result depends on, beyond `LIBRARIES`."""
        self._declared = read_graph(workspace)[name]
        self.inputs_read: set[str] = set()
        self.spread: Spread | None = None
        """Takes its work on single episodes elsewhere."""
        self._hashes: dict[Path, str] = {}

    def perform(self) -> Self:
        """A stage can be pickled, before and after, so that another process may do this."""
        import_module(f"foresightil.pipeline.stages.{self.name}").run(self)
        return self

    def tidy(self) -> None:
        """Its checkpoints stay until it has been recorded too."""
        for tidy in self.tidying:
            tidy()

    def hash(self, path: Path) -> str:
        if path not in self._hashes:
            self._hashes[path] = hash_made(path)
        return self._hashes[path]

    @cached_property
    def settings(self) -> Settings:
        """Without the sections that DVC does not track for this stage: using one would leave its output stale."""
        settings = self.workspace.settings.model_copy()
        for section in Settings.model_fields.keys() - self._declared.params:
            del settings.__dict__[section]
        return settings

    @property
    def resources(self) -> Resources:
        """Not tracked, since no result depends on them."""
        return self.workspace.settings.resources

    def input(self, name: str) -> Path:
        """A path under `data/`, which goes into the stage's record."""
        if f"data/{name}" not in self._declared.deps:
            raise ForesightError(f"The {self.name} stage reads data/{name}. Add that to its deps in dvc.yaml.")
        self.inputs_read.add(name)
        return self.workspace.data / name

    def output(self, name: str) -> Path:
        return self.workspace.data / name

    def key(self) -> str:
        """A hash of all that its result depends on."""
        return hash_value([[self.hash(self._path(dep)) for dep in self._declared.deps], self.conditions()])

    def _path(self, dep: str) -> Path:
        return self.output(dep.removeprefix("data/")) if dep.startswith("data/") else self.workspace.root / dep

    def conditions(self) -> dict[str, Any]:
        return {
            "parent": self.hash(self.parent) if self.parent else None,
            "settings": self.workspace.settings.model_dump(include=set(self._declared.params)),
            "code": self.output(f"scan/code/{self.name}").read_text(encoding="utf-8"),
            "libraries": library_versions([*LIBRARIES, *self.libraries]),
        }


def library_versions(names: Iterable[str]) -> dict[str, str]:
    return {name: platform.python_version() if name == "python" else metadata.version(name) for name in names}
