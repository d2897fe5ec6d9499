"""Run the backbone on the episodes whose features the store lacks."""

from foresightil.files import write_text
from foresightil.pipeline.feature_supply import SuppliedFeatures
from foresightil.pipeline.stage import Stage
from foresightil.store.catalog import EpisodeUse, read_catalog
from foresightil.store.features import FeatureManifest
from foresightil.training.features import identify_backbone


def run(stage: Stage) -> None:
    settings, catalog = stage.settings, read_catalog(stage.input("catalog.parquet"))
    assert catalog.spec
    manifest = FeatureManifest(
        spec=catalog.spec,
        dataset=settings.dataset,
        settings=settings.features,
        backbone=identify_backbone(settings.features.backbone) if catalog.spec.cameras else None,
        episodes=[EpisodeUse(**row.model_dump()) for row in catalog.in_use],
    )
    store = SuppliedFeatures(stage, manifest).episodes
    manifest.digests = {episode.id: store.record(episode).digest for episode in manifest.episodes}
    write_text(stage.output("features.json"), manifest.model_dump_json())
