"""What a stage is given: its own settings and inputs as `dvc.yaml` declares them, and nothing else."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from foresightil.errors import ForesightError
from foresightil.files import copy_folder, hash_path, hash_value, write_json
from foresightil.pipeline.graph import leading_to, read_graph
from foresightil.settings import Settings
from foresightil.workspace import Workspace

RECORD, METRICS = "inputs.json", "metrics.json"
RECORD_FORMAT = 1
LIBRARIES = ("foresightil", "torch", "numpy")


def run_stage(
    workspace: Workspace, name: str, parent: Path | None = None, record: Callable[[], None] = lambda: None
) -> Counter[str]:
    """Its checkpoints stay until `record` has succeeded too. Returns how many episodes it converted and encoded."""
    leading_to(read_graph(workspace), name)
    stage = Stage(workspace, name, parent)
    import_module(f"foresightil.pipeline.stages.{name}").run(stage)
    record()
    for tidy in stage.tidying:
        tidy()
    return stage.counts


class Stage:
    def __init__(self, workspace: Workspace, name: str, parent: Path | None = None) -> None:
        """`parent` is the folder of the model that a warm start goes on from."""
        self.workspace, self.name, self.parent = workspace, name, parent
        self.counts = Counter[str]()
        self.tidying: list[Callable[[], None]] = []
        self._declared = read_graph(workspace)[name]
        self._read: set[str] = set()
        self._hash = cache(hash_path)

    @cached_property
    def settings(self) -> Settings:
        """Without the sections that DVC does not track for this stage: using one would leave its output stale."""
        settings = self.workspace.settings.model_copy()
        for section in Settings.model_fields.keys() - self._declared.params:
            del settings.__dict__[section]
        return settings

    def input(self, name: str) -> Path:
        """A path under `data/`, which goes into the stage's record."""
        if f"data/{name}" not in self._declared.deps:
            raise ForesightError(f"The {self.name} stage reads data/{name}. Add that to its deps in dvc.yaml.")
        self._read.add(name)
        return self.workspace.data / name

    def output(self, name: str) -> Path:
        return self.workspace.data / name

    def key(self) -> str:
        """A hash of all that its result depends on."""
        return hash_value([[self._hash(self.workspace.root / dep) for dep in self._declared.deps], self._conditions()])

    def write_record(self, folder: Path, trained_on: Collection[str] = (), validated_on: Collection[str] = ()) -> None:
        """What this stage really read, beside what it made."""
        record = {
            "format": RECORD_FORMAT,
            "stage": self.name,
            "trained_on": sorted(set(trained_on)),
            "validated_on": sorted(set(validated_on) - set(trained_on)),
            "inputs": {name: self._hash(self.output(name)) for name in sorted(self._read)},
        }
        write_json(folder / RECORD, record | self._conditions())

    def archive(self, folder: Path) -> None:
        """Keep a finished output by its hash, so that the next run does not erase it."""
        if not (kept := self.workspace.store / "history" / self.name / hash_path(folder)).exists():
            copy_folder(folder, kept)

    def _conditions(self) -> dict[str, Any]:
        return {
            "parent": self._hash(self.parent) if self.parent else None,
            "settings": self.workspace.settings.model_dump(include=set(self._declared.params)),
            "code": self.output(f"scan/code/{self.name}").read_text(encoding="utf-8"),
            "libraries": {name: metadata.version(name) for name in LIBRARIES},
        }
