"""What `gym:MODULE:ENV_ID KEY=VALUE ...` names, and where its code lies. Nothing here runs that code."""

import ast
import re
import shlex
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

from ruamel.yaml import YAML, YAMLError

from foresightil.errors import SettingsError
from foresightil.files import hash_file, hash_value
from foresightil.workspace import Workspace

PREFIX = "gym:"
FORM = "gym:MODULE:ENV_ID or gym:ENV_ID, then any KEY=VALUE arguments with spaces between"
CODE = (".py", ".xml", ".urdf")
_MODULE = r"(?!__main__)[^\W\d]\w*(?:\.\w+)*"
_NAME = re.compile(rf"{PREFIX}(?:(?P<module>{_MODULE}):)?(?P<id>(?:(?P<namespace>[\w-]+)/)?[\w.-]+)")
_ENTRY_POINT = re.compile(rf"({_MODULE}):[\w.]+")


def is_gym(name: str | None) -> bool:
    """Such a name runs code of its choosing, so only the user may give it. A bundle's word is not enough."""
    return name is not None and name.startswith(PREFIX)


class GymName(NamedTuple):
    module: str | None
    """To import, so that it registers the environment."""
    env_id: str
    arguments: dict[str, Any]

    @classmethod
    def parse(cls, name: str, root: Path | None) -> Self:
        """`root` is the workspace, in which the module may lie."""
        try:
            first, *pairs = shlex.split(name)
            arguments = {key: YAML(typ="safe").load(text) for key, text in (pair.split("=", 1) for pair in pairs)}
        except ValueError, YAMLError:
            first, arguments = "", {}
        if not ((match := _NAME.fullmatch(first)) and all(map(str.isidentifier, arguments))):
            raise SettingsError(f"simulator: {name!r} cannot be read. Write {FORM}.")
        module, namespace = match["module"], match["namespace"]
        if module and not locate(module, root):
            place = f"nor in {root}. Put {module.replace('.', '/')}.py there" if root else "and this is no workspace"
            raise SettingsError(
                f"simulator: the module {module} is not installed, {place}{', or i' if root else '. I'}nstall it."
            )
        # Packages of environments go by their namespace, as gym_pusht does.
        if not module and namespace and locate(namespace, root):
            module = namespace
        return cls(module, match["id"], arguments)


def current_root() -> Path | None:
    """Worker processes start in their parent's folder, and so find the same."""
    return workspace.root if (workspace := Workspace.around(Path.cwd())) else None


def make_importable(root: Path | None) -> None:
    # Last, so that a file in the workspace cannot stand in for a library.
    if root and str(root) not in sys.path:
        sys.path.append(str(root))


def locate(module: str, root: Path | None) -> ModuleSpec | None:
    """Its outermost package, which can be found without importing anything."""
    top = module.partition(".")[0]
    return find_spec(top) or (PathFinder.find_spec(top, [str(root)]) if root else None)


def environment_fingerprint(name: str, root: Path) -> str:
    """A hash of the named module's whole package, and of the workspace's other modules that those files import."""
    hashes: dict[str, list[str]] = {}
    waiting = [locate(module, root)] if (module := GymName.parse(name, root).module) else []
    while waiting:
        if (spec := waiting.pop()) and spec.name not in hashes:
            files = _files(spec)
            hashes[spec.name] = list(map(hash_file, files))
            if any(Path(place).parent == root for place in _places(spec)):
                imported = {each.partition(".")[0] for file in files for each in _imports(file)}
                waiting += [PathFinder.find_spec(each, [str(root)]) for each in imported]
    return hash_value(sorted(hashes.items()))


def _places(spec: ModuleSpec) -> list[str]:
    return list(spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)


def _files(spec: ModuleSpec) -> list[Path]:
    files = []
    for place in map(Path, _places(spec)):
        inside = sorted(file for file in place.rglob("[!.]*") if file.suffix in CODE and file.is_file())
        files += inside if place.is_dir() else [place]
    return files


def _imports(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:  # not Python; or broken, which a run will say
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module
            case ast.Constant(value=str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                yield entry_point[1]
