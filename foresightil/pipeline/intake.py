"""Bring demonstrations into a workspace: a user's source, or a scripted recording."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from foresightil.errors import SettingsError
from foresightil.params_file import recipe_settings
from foresightil.seeds import derive_seed
from foresightil.settings import KeyMapping, Settings, validate
from foresightil.sim import simulator_class
from foresightil.sim.recording import record_episodes
from foresightil.sources.diffusion_zarr import write_diffusion_zarr
from foresightil.sources.formats import open_source
from foresightil.spec import Role
from foresightil.store.source_list import Listing, SourceList, SourceRecord, list_episodes
from foresightil.workspace import Workspace


@dataclass(frozen=True)
class Added:
    label: str
    is_new: bool
    title: str
    path: Path
    record: SourceRecord
    listing: Listing


def add_source(workspace: Workspace, path: Path, mapping: dict[str, Any], **fields: Any) -> Added:
    """What `mapping` leaves open comes from the source's own record, the recipe, the first source, or the files."""
    path, sources = path.expanduser().resolve(), SourceList(workspace)
    reader, records = open_source(path), sources.records()
    values = workspace.settings.source.model_dump(exclude_none=True)
    if known := sources.label_at(path):
        values |= records[known].mapping.model_dump()
    else:
        if first := next((record.mapping for record in records.values()), None):
            values = reader.fitting(first) | values
        if reader.fps:
            values["fps"] = reader.fps
    settled = reader.settle(validate(KeyMapping, values | mapping, "these options"))
    listing = list_episodes(reader, path, settled)
    label, is_new = sources.add(path, listing, mapping=settled, **fields)
    return Added(label, is_new, reader.title, path, sources.records()[label], listing)


def record_source(workspace: Workspace, episodes: int, role: Role) -> Added:
    if not (name := simulator_name(workspace.settings)):
        raise SettingsError(
            "Recording needs a simulator, and this workspace has none. Use `foresightil add` for your own recordings, "
            "or start from `foresightil init DIR --recipe pusht`."
        )
    labels = (f"scripted-{number}" for number in count(1))
    raw, taken = workspace.data / "raw", SourceList(workspace).records()
    label = next(label for label in labels if label not in taken and not (raw / f"{label}.zarr").exists())
    seed, path = derive_seed("record", workspace.settings.seed, label), raw / f"{label}.zarr"
    recorded = record_episodes(name, episodes, seed, sloppy=role == "play", workers=workspace.settings.threads)
    write_diffusion_zarr(path, recorded, {"fps": simulator_class(name).spec.fps, "simulator": name, "scripted": True})
    return add_source(workspace, path, {"state": ["state"], "action": ["action"]}, role=role, scripted=True)


def simulator_name(settings: Settings) -> str | None:
    """The workspace's simulator or, while it trains without one, its recipe's."""
    return settings.simulator or recipe_settings(settings.recipe).simulator
