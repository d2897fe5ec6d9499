"""Name frames of the demonstrations as goals."""

import unicodedata
from collections.abc import Mapping

from foresightil.errors import SettingsError
from foresightil.params_file import read_yaml, write_yaml
from foresightil.pipeline.curation import find_episodes
from foresightil.settings import Settings, validate
from foresightil.store.catalog import build_catalog
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

MAX_NAME = 200


def add_goal(workspace: Workspace, name: str, place: str) -> str:
    """`place` is EPISODE:FRAME, where -1 is the last frame. Returns it as it is kept."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    episode, _, number = place.strip().rpartition(":")
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise SettingsError(f"A goal's name is 1 to {MAX_NAME} printable characters.")
    if not (episode and number.removeprefix("-").isdecimal()):
        raise SettingsError(f"Give the goal as EPISODE:FRAME, such as 3fa9c2:120, or :-1 for the last; not {place!r}.")
    with workspace.locked():
        (row,), _ = find_episodes(workspace, [episode])
        if row.excluded:
            raise SettingsError(f"{row.place} is not in use ({row.excluded}), so it cannot be a goal.")
        if not -row.frames <= int(number) < row.frames:
            raise SettingsError(f"{row.place} has frames 0 to {row.frames - 1}, and no frame {number}.")
        goals, tasks = workspace.settings.named_goals, {each.task for each in build_catalog(SourceList(workspace)).rows}
        # A server matches prompts whatever their case.
        if taken := next((each for each in (*goals, *tasks) if each.casefold() == name.casefold()), None):
            remedy = "Remove it first with `foresightil goal remove`" if taken in goals else "Choose another name"
            raise SettingsError(f"There is a goal {taken!r} already. {remedy}.")
        _write(workspace, goals | {name: (kept := f"{row.id}:{int(number) % row.frames}")})
    return kept


def remove_goal(workspace: Workspace, name: str) -> None:
    with workspace.locked():
        if name not in (goals := workspace.settings.named_goals):
            raise SettingsError(f"There is no named goal {name!r}. This workspace has {list(goals) or 'none'}.")
        _write(workspace, {each: place for each, place in goals.items() if each != name})


def _write(workspace: Workspace, goals: Mapping[str, str]) -> None:
    document = read_yaml(workspace.params, keep_comments=True)
    document["named_goals"] = dict(goals)
    validate(Settings, document, "this goal")
    write_yaml(workspace.params, document)
