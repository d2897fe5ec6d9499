"""Record scripted demonstrations into a workspace."""

from collections.abc import Sequence
from itertools import count

from foresightil.errors import SettingsError
from foresightil.params_file import simulator_name
from foresightil.pipeline.intake import Added, add_source
from foresightil.seeds import derive_seed
from foresightil.sim import simulator_class
from foresightil.sim.recording import write_recording
from foresightil.spec import Role
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace


def record_source(workspace: Workspace, episodes: int | None, role: Role, tasks: Sequence[str] = ()) -> Added:
    if not (name := simulator_name(workspace.settings)):
        raise SettingsError(
            "Recording needs a simulator, and this workspace has none. Use `foresightil add` for your own recordings, "
            "or start from `foresightil init DIR --recipe pusht`."
        )
    raw, labels = workspace.data / "raw", SourceList(workspace).records()
    taken = {*(path.stem for path in raw.glob("*")), *labels, *(label.rpartition("-")[0] for label in labels)}
    stem = next(stem for number in count(1) if (stem := f"scripted-{number}") not in taken)
    seed, workers = derive_seed("record", workspace.settings.seed, stem), workspace.settings.threads
    episodes = episodes or simulator_class(name).demonstrations
    path, keys = write_recording(raw / stem, name, episodes, seed, role == "play", workers, tasks)
    return add_source(workspace, path, keys, role=role, scripted=True, task=tasks[0] if len(tasks) == 1 else None)
