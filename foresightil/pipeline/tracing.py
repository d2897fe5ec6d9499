"""Record what a stage really read, and join it to the lineages of its inputs."""

import platform
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from foresightil.bundle.checkpoint import METRICS, RECORD, own_files, read_lineage, write_lineage
from foresightil.bundle.inventory import EpisodeEntry, Inventory, SourceEntry
from foresightil.bundle.lineage import Lineage, Step
from foresightil.errors import DamagedError
from foresightil.files import hash_value, read_json, write_json
from foresightil.pipeline.stage import Stage
from foresightil.store.catalog import Catalog, read_catalog
from foresightil.store.features import FeatureManifest

RECORD_FORMAT = 1
FEATURES = "features.json"

type Traced = tuple[Lineage, Mapping[str, EpisodeEntry], Mapping[str, SourceEntry]]


def write_record(
    stage: Stage,
    folder: Path,
    trained_on: Collection[str] = (),
    validated_on: Collection[str] = (),
    device: str = "",
) -> None:
    """Call it last: the lineage names `folder` by the hash of what is in it."""
    inputs = {name: stage.hash(stage.output(name)) for name in sorted(stage.inputs_read)}
    trained, validated = sorted(set(trained_on)), sorted(set(validated_on) - set(trained_on))
    record = {"stage": stage.name, "inputs": inputs, **stage.conditions(), "hardware": f"{platform.machine()} {device}"}
    if features := record["settings"].get("features"):
        record["settings"]["features"] = _without_path(features, _manifest(stage))
    write_json(folder / RECORD, {"format": RECORD_FORMAT, **record, "trained_on": trained, "validated_on": validated})

    # Without a simulator, rollouts read nothing, and still need a list of the episodes.
    lineage, inventory = gather(stage, list(inputs) or ["models/encoder"])
    files, is_model = own_files(folder), (folder / METRICS).exists()
    step = Step(
        **record,
        trained_on=lineage.mask(trained),
        validated_on=lineage.mask(validated),
        metrics=read_json(folder / METRICS) if is_model else {},
        files=files if is_model else {},
    )
    lineage.heads = [hash_value(files)]
    lineage.steps[lineage.heads[0]] = step
    write_lineage(folder, lineage, inventory)


def gather(stage: Stage, names: Sequence[str]) -> tuple[Lineage, Inventory]:
    """The lineages of these inputs and of a warm start's parent, as one.

    Labels come from the catalog, which no model's stage depends on: moving an episode must not train anything again.
    """
    catalog = read_catalog(stage.output("catalog.parquet"))
    parts = [
        _of_features(stage, catalog) if name == FEATURES else _of_folder(stage, stage.input(name)) for name in names
    ]
    lineage = Lineage.joined([part[0] for part in parts], read_lineage(stage.parent)[0] if stage.parent else None)
    entries = {key: entry for part in parts for key, entry in part[1].items()}
    sources = {label: entry for part in parts for label, entry in part[2].items()} | _sources(catalog)
    for row in catalog.in_use:
        if row.id in entries:
            entries[row.id]["source"] = row.source
    assert catalog.spec
    return lineage, Inventory(
        recipe=stage.workspace.settings.recipe,
        robot=catalog.spec.model_dump(),
        sources={label: sources[label] for label in sorted({entry["source"] for entry in entries.values()})},
        episodes=[entries[key] for key in lineage.episodes],
    )


def _of_folder(stage: Stage, folder: Path) -> Traced:
    lineage, inventory = read_lineage(folder)
    if lineage.heads != [stage.hash(folder)]:
        raise DamagedError(f"{folder} was changed after its stage made it. Delete it, and run again.")
    return lineage, {entry["id"]: entry for entry in inventory.episodes}, inventory.sources


def _of_features(stage: Stage, catalog: Catalog) -> Traced:
    """The store's entries outlive the code that made them, so these two steps are named by content alone."""
    manifest, rows = _manifest(stage), {row.id: row for row in catalog.in_use}
    if not rows.keys() >= manifest.digests.keys():
        raise DamagedError(f"data/{FEATURES} is older than the catalog. `foresightil run` brings it up to date.")
    dataset = {"dataset": manifest.dataset.model_dump()}
    converted, encoded = hash_value([manifest.digests, dataset]), stage.hash(stage.output(FEATURES))
    features = Step(
        stage="features",
        inputs={"episodes": converted},
        settings={"features": _without_path(manifest.settings.model_dump(), manifest)},
        backbone=manifest.backbone.model_dump() if manifest.backbone else None,
    )
    lineage = Lineage(
        heads=[encoded],
        steps={converted: Step(stage="convert", settings=dataset), encoded: features},
        episodes={key: rows[key].trace for key in manifest.digests},
    )
    entries: dict[str, Any] = {
        use.id: use.model_dump() | {"hash": manifest.digests[use.id], "source": rows[use.id].source}
        for use in manifest.episodes
    }
    return lineage, entries, {}


def _manifest(stage: Stage) -> FeatureManifest:
    return FeatureManifest.model_validate_json(stage.output(FEATURES).read_bytes())


def _sources(catalog: Catalog) -> dict[str, SourceEntry]:
    return {label: SourceEntry(**record.model_dump()) for label, record in catalog.sources.items()}


def _without_path(features: dict[str, Any], manifest: FeatureManifest) -> dict[str, Any]:
    """The backbone as it was found, in place of the setting, which may be a path or a branch."""
    found = manifest.backbone.model_dump() if manifest.backbone else {}
    return features | {"backbone": features["backbone"] | {key: found.get(key) for key in ("weights", "revision")}}
