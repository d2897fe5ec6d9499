"""Add a source to a workspace, or bring its record up to date."""

import re
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from foresightil.errors import SourceError
from foresightil.files import signature
from foresightil.hub import named_on_hub
from foresightil.pipeline.git import has_remote
from foresightil.pipeline.settling import Sample, Settled, fitted
from foresightil.settings import validate
from foresightil.sources.hub import fetch
from foresightil.sources.listed import REENCODED, ListedEpisode
from foresightil.sources.source import Source
from foresightil.spec import RobotSpec
from foresightil.store.listing import Reading, Seen, still_there, usable
from foresightil.store.ranges import Ranges
from foresightil.store.rates import require_resamplable
from foresightil.store.source_list import HubDataset, SourceList, SourceRecord
from foresightil.workspace import Workspace


@dataclass(frozen=True)
class Added:
    label: str
    is_new: bool
    path: Path
    record: SourceRecord
    settled: Settled
    robot: RobotSpec
    episodes: list[ListedEpisode]


def add_source(workspace: Workspace, given: Path | str, options: dict[str, Any], **fields: Any) -> Added:
    """What `options` leave open comes from the source's own record, the recipe, the other sources, or the files."""
    sources, (path, hub) = SourceList(workspace), _locate(given)
    if workspace.root.is_relative_to(path):
        raise SourceError(f"{path} holds this workspace. Add the recordings' own folder.")
    records = sources.records()
    at = sources.label_at(path)
    pinned = (each for each, record in records.items() if hub and record.hub and hub.repo == record.hub.repo)
    label = at if at in records else next(pinned, None)
    own, others = records.get(label or ""), [record for each, record in records.items() if each != label]
    last, files = sources.seen(known) if (known := label or at) else Seen(), signature(path)
    source = Source(path, own.kind, last.parts) if own else Source(path)
    sample = Sample(source)
    if own:
        settled = sample.settle(workspace, {}, own.mapping.model_dump() | options)
    else:
        assumed = sample.assumed(workspace.settings.source, others, sources.robot() if others else None)
        settled = sample.settle(workspace, assumed, options)

    vouched = fields.get("same_robot", bool(own and own.same_robot))
    if others or (own and own.mapping == settled.mapping):
        robot = fitted(path.name, settled, sources.robot(), not vouched)
    else:
        fps = workspace.settings.dataset.fps or settled.mapping.fps or settled.found.fps
        robot = settled.found.model_copy(update={"fps": fps})
    seen = sources.survey(source, Reading(settled.mapping, robot, not vouched), files, last)
    label = label or next((each for each in records if _has_content(sources, each, seen)), None)
    if not fields.get("resample", label and records[label].resample):
        require_resamplable(path.name, seen.episodes, robot)
    if not vouched:
        ranges = Ranges(robot)
        for each in (each for each, record in records.items() if each != label and not record.same_robot):
            ranges.take(each, sources.shared(each))
        ranges.require_fit(path.name, seen.episodes)

    values = records[label].model_dump() if label else {"role": source.role}
    values |= {"kind": source.title, "mapping": settled.mapping, "hub": hub} | fields
    record, is_new = validate(SourceRecord, values, "these options"), label is None
    label = label or _new_label(workspace, hub.repo if hub else path.name, seen, records)
    sources.keep(label, record, robot, path, seen)
    return Added(label, is_new, path, record, settled, robot, seen.episodes)


def _locate(given: Path | str) -> tuple[Path, HubDataset | None]:
    path = Path(given).expanduser()
    if not str(given).strip():
        raise SourceError("Give the path of a recording, or a Hub dataset's id.")
    if named := named_on_hub(given):
        folder, commit = fetch(named["repo"], named["revision"])
        return folder, HubDataset(repo=named["repo"], commit=commit)
    return path.resolve(), None


def _has_content(sources: SourceList, label: str, seen: Seen) -> bool:
    """Whether `seen` is a copy of this source or, with the source gone from its place, mostly is."""
    theirs = sources.shared(label)
    if usable(theirs) == usable(seen.episodes):
        return True
    is_most = 2 * still_there(theirs, seen.episodes, REENCODED) > len(usable(theirs))
    return is_most and not ((place := sources.location(label)) and place.exists())


def _new_label(workspace: Workspace, name: str, seen: Seen, records: dict[str, SourceRecord]) -> str:
    stem = re.sub(r"(\.(zarr|zip|hdf5|h5|mcap|db3))+$", "", name.lower())
    label = re.sub(r"[^\w-]+", "-", stem).strip("-")[:60] or "source"
    if has_remote(workspace.root):
        label += f"-{min(usable(seen.episodes))[:4]}"  # someone else may be adding a folder of the same name
    return next(each for each in chain([label], (f"{label}-{n}" for n in count(2))) if each not in records)
