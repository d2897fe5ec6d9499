"""A hash of the code that a stage runs: its module, all of ours that it imports, and a user's own simulator."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from foresightil.files import hash_value
from foresightil.sim.gym_name import environment_fingerprint, is_gym
from foresightil.workspace import Workspace

SIMULATING = ("rollouts", "practice", "calibrate", "evaluate", "report")
PAGE_PARTS = (".html", ".css", ".js")
"""These count as the code of the package that holds them."""
_ROOT = Path(__file__).parents[2]
# Any dotted name of ours counts, so that imports inside functions and registries of module names do too.
_MODULE = re.compile(r"\bforesightil(?:\.\w+)+(?: import (\w+))?")


def stage_fingerprints(workspace: Workspace, stages: Iterable[str]) -> dict[str, str]:
    settings, code = workspace.settings, {stage: code_fingerprint(stage) for stage in stages}
    if settings.simulator and is_gym(settings.simulator):
        environment = environment_fingerprint(settings.simulator, workspace.root)
        episodes = {"rollouts": settings.rollouts.episodes, "practice": settings.practice.episodes}
        running = [stage for stage in code if stage in SIMULATING and episodes.get(stage) != 0]
        code |= {stage: hash_value([code[stage], environment]) for stage in running}
    return code


def code_fingerprint(stage: str) -> str:
    return module_fingerprint(f"foresightil.pipeline.stages.{stage}")


def module_fingerprint(name: str) -> str:
    sources: dict[str, str] = {}
    waiting = [name]
    while waiting:
        if (module := waiting.pop()) not in sources and (source := _source(module)) is not None:
            sources[module], mentioned = _digest(source)
            waiting += mentioned
    return hash_value(sources)


@cache
def _digest(source: str) -> tuple[str, list[str]]:
    return hash_value(source), [name for match in _MODULE.finditer(source) for name in _names(match[0])]


def _names(mention: str) -> set[str]:
    """`from a.b import c` may mean the module a.b or a.b.c."""
    return {mention.split()[0], mention.replace(" import ", ".")}


@cache
def _source(module: str) -> str | None:
    base = _ROOT.joinpath(*module.split("."))
    path = base / "__init__.py" if base.is_dir() else base.with_suffix(".py")
    # Modules are lower case; a class of the same name would match on a file system that ignores case.
    if not (module.islower() and path.is_file()):
        return None
    parts = sorted(file for file in base.glob("*") if file.suffix in PAGE_PARTS)
    return "".join(file.read_text(encoding="utf-8") for file in (path, *parts))
