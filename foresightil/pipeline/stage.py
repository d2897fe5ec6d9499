"""What a stage is given: its own settings and inputs as `dvc.yaml` declares them, and nothing else."""

from collections.abc import Collection
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from foresightil.errors import ForesightError
from foresightil.files import copy_folder, hash_path, write_json
from foresightil.params_file import read_yaml
from foresightil.settings import Settings
from foresightil.workspace import Workspace

RECORD, METRICS = "inputs.json", "metrics.json"
RECORD_FORMAT = 1
LIBRARIES = ("foresightil", "torch", "numpy")


def read_graph(workspace: Workspace) -> dict[str, Any]:
    """The stages of `dvc.yaml` by name."""
    return read_yaml(workspace.root / "dvc.yaml")["stages"]


def require_stage(workspace: Workspace, name: str) -> None:
    if name not in (graph := read_graph(workspace)):
        raise ForesightError(f"There is no stage {name!r}. Choose {', '.join(graph)}.")


def run_stage(workspace: Workspace, name: str) -> None:
    require_stage(workspace, name)
    import_module(f"foresightil.pipeline.stages.{name}").run(Stage(workspace, name))


class Stage:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace, self.name = workspace, name
        self._declared = read_graph(workspace)[name]
        self._read: set[str] = set()

    @cached_property
    def settings(self) -> Settings:
        """Without the sections that DVC does not track for this stage: using one would leave its output stale."""
        settings = self.workspace.settings.model_copy()
        for section in Settings.model_fields.keys() - self._declared.get("params", []):
            del settings.__dict__[section]
        return settings

    def input(self, name: str) -> Path:
        """A path under `data/`, which goes into the stage's record."""
        if f"data/{name}" not in self._declared["deps"]:
            raise ForesightError(f"The {self.name} stage reads data/{name}. Add that to its deps in dvc.yaml.")
        self._read.add(name)
        return self.workspace.data / name

    def output(self, name: str) -> Path:
        return self.workspace.data / name

    def write_record(self, folder: Path, trained_on: Collection[str] = (), validated_on: Collection[str] = ()) -> None:
        """What this stage really read, beside what it made."""
        record = {
            "format": RECORD_FORMAT,
            "stage": self.name,
            "trained_on": sorted(set(trained_on)),
            "validated_on": sorted(set(validated_on) - set(trained_on)),
            "inputs": {name: hash_path(self.output(name)) for name in sorted(self._read)},
            "settings": self.workspace.settings.model_dump(include=set(self._declared.get("params", []))),
            "code": self.output(f"scan/code/{self.name}").read_text(encoding="utf-8"),
            "libraries": {name: metadata.version(name) for name in LIBRARIES},
        }
        write_json(folder / RECORD, record)

    def archive(self, folder: Path) -> None:
        """Keep a finished output by its hash, so that the next run does not erase it."""
        if not (kept := self.workspace.store / "history" / self.name / hash_path(folder)).exists():
            copy_folder(folder, kept)
