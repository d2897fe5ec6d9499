"""The stages of `dvc.yaml`, which is the one definition of the pipeline."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from foresightil.errors import ForesightError
from foresightil.params_file import read_yaml
from foresightil.workspace import Workspace

SCAN = "scan"


@dataclass(frozen=True)
class Declared:
    deps: list[str]
    params: list[str]
    outs: list[str]

    def makes(self, path: str) -> bool:
        return any(PurePosixPath(path).is_relative_to(out) for out in self.outs)


def read_graph(workspace: Workspace) -> dict[str, Declared]:
    """Our stages by name, each after those that it needs. Any that a user added are left to `dvc repro`."""
    path = workspace.root / "dvc.yaml"
    return _read(path, path.read_bytes())


def upstream(graph: dict[str, Declared], name: str) -> list[str]:
    return [other for other, stage in graph.items() if any(map(stage.makes, graph[name].deps))]


def leading_to(graph: dict[str, Declared], target: str | None) -> list[str]:
    """`target` with every stage that it needs, in order; or all."""
    if target is None:
        return list(graph)
    if target not in graph:
        raise ForesightError(f"There is no stage {target!r}. Choose {', '.join(graph)}.")
    needed = {target}
    for name in reversed(graph):
        needed.update(upstream(graph, name) if name in needed else ())
    return [name for name in graph if name in needed]


@lru_cache(1)
def _read(path: Path, _content: bytes) -> dict[str, Declared]:
    try:
        graph = {
            name: Declared(stage.get("deps", []), stage.get("params", []), [next(iter(out)) for out in stage["outs"]])
            for name, stage in read_yaml(path)["stages"].items()
            if stage.get("cmd") == f"foresightil stage {name}"
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise ForesightError(f"dvc.yaml does not describe the pipeline ({error!r}). Restore it.") from None
    for number, name in enumerate(graph):
        if late := set(upstream(graph, name)) - set(list(graph)[:number]):
            raise ForesightError(f"In dvc.yaml, {name} must come after {', '.join(sorted(late))}, which it needs.")
    return graph
