"""Warm starts: the models that `run --warm` goes on from, and whether it may."""

import shutil
from pathlib import Path
from typing import Any

from foresightil.bundle.checkpoint import RECORD, hash_made, read_lineage
from foresightil.bundle.layout import LINEAGE
from foresightil.errors import TrainingError
from foresightil.files import read_json, remove_folder, replacing_folder
from foresightil.pipeline.history import History
from foresightil.settings import Settings
from foresightil.store.catalog import Catalog
from foresightil.workspace import Workspace

TRAINED_STAGES = ("encoder", "policy", "world_model", "value", "uncertainty")
SECTIONS = ("features", "timing", "goals")
SIZES = (
    "kind",
    "codes",
    "width",
    "depth",
    "keypoints",
    "channels",
    "members",
    "redraw",
    "contacts",
    "specialists",
    "stillness",
    "directions",
    "aim",
)
"""These and `SECTIONS` decide what a network's weights mean."""
REMEDY = "Run without --warm."
IDS_SHOWN = 3


class WarmStart:
    """The parents are put aside until the run ends, so that a stopped one goes on from the same."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.folder = workspace, workspace.local / "warm"

    @property
    def unfinished(self) -> bool:
        return self.folder.exists()

    def begin(self, catalog: Catalog) -> None:
        models = self.folder if self.unfinished else self.workspace.data / "models"
        if lacking := [name for name in TRAINED_STAGES if not (models / name / LINEAGE).exists()]:
            raise TrainingError(f"There is no earlier {' or '.join(lacking)} to continue from. {REMEDY}")
        records = {name: read_json(models / name / RECORD) for name in TRAINED_STAGES}
        encoder = hash_made(models / "encoder")
        if any(record["inputs"].get("models/encoder", encoder) != encoder for record in records.values()):
            raise TrainingError(f"The last run stopped halfway, so its models do not belong together. {REMEDY}")
        self._require_same_networks(records)
        self._require_same_backbone(models / "encoder")
        _require_still_allowed(records, catalog)
        if not self.unfinished:
            with replacing_folder(self.folder) as draft:
                for name in TRAINED_STAGES:
                    History(self.workspace).keep_model(name, models / name)  # it may have come through `dvc pull`
                    shutil.copytree(models / name, draft / name)

    def parent(self, stage: str) -> Path | None:
        return self.folder / stage if stage in TRAINED_STAGES else None

    def started_warm(self, stage: str) -> bool:
        record = self.workspace.data / "models" / stage / RECORD
        return record.exists() and bool(read_json(record)["parent"])

    def end(self) -> None:
        remove_folder(self.folder)

    def _require_same_backbone(self, encoder: Path) -> None:
        if then := read_lineage(encoder)[0].current["features"].backbone:
            from foresightil.training.features import identify_backbone  # late, since it imports torch

            if then["sha256"] != identify_backbone(self.workspace.settings.features.backbone).sha256:
                raise TrainingError(f"The last models were made with other features.backbone.weights. {REMEDY}")

    def _require_same_networks(self, records: dict[str, Any]) -> None:
        now, usual, changed = self.workspace.settings.model_dump(), Settings().model_dump(), set()
        for name, record in records.items():
            then = {key: _completed(section, usual[key]) for key, section in record["settings"].items()}
            changed |= {key for key in SECTIONS if key in then and _meaning(then[key]) != _meaning(now[key])}
            changed |= {f"{name}.{key}" for key in SIZES if then[name].get(key) != now[name].get(key)}
        if changed:
            raise TrainingError(f"The last models were made with other {', '.join(sorted(changed))}. {REMEDY}")


def _completed(then: Any, usual: Any) -> Any:
    """A record from before a setting existed was made as with its default."""
    if not isinstance(then, dict):
        return then
    return usual | {key: _completed(value, usual.get(key)) for key, value in then.items()}


def _meaning(section: Any) -> Any:
    """A record names the backbone as it was found, and the settings as it was asked for."""
    if not isinstance(section, dict):
        return section
    return {key: _meaning(value) for key, value in section.items() if key not in ("weights", "revision")}


def _require_still_allowed(records: dict[str, Any], catalog: Catalog) -> None:
    """A model cannot unlearn an episode. Each generation passes this check, so no ancestor needs looking at."""
    rows, faults = {row.id: row for row in catalog.rows}, {}
    for name, record in records.items():
        for use in ("trained_on", "validated_on"):
            for episode in record[use]:
                if not (row := rows.get(episode)) or row.excluded:
                    faults[episode] = "excluded" if row else "removed"
                elif use == "trained_on" and name in ("encoder", "policy", "value") and row.role != "expert":
                    faults[episode] = "marked as play"
                elif use == "trained_on" and name == "policy" and row.split != "train":
                    faults[episode] = "held out"
    if faults:
        shown = ", ".join(f"{episode} ({how})" for episode, how in sorted(faults.items())[:IDS_SHOWN])
        raise TrainingError(
            f"The last models saw episodes that have since been taken out of training ({len(faults)}): {shown}. "
            f"A warm start would keep what they taught. {REMEDY}"
        )
