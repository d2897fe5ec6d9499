"""Run the backbone on the episodes whose features the store lacks."""

from concurrent.futures import ThreadPoolExecutor

from foresightil.files import hash_file, write_text
from foresightil.models.device import pick_device, prepare_process
from foresightil.pipeline.stage import Stage
from foresightil.progress import track
from foresightil.store.catalog import EpisodeUse, read_catalog
from foresightil.store.features import FeatureManifest, FeatureStore
from foresightil.training.features import backbone_weights, extract_features, load_backbone


def run(stage: Stage) -> None:
    settings, catalog = stage.settings, read_catalog(stage.input("catalog.parquet"))
    assert catalog.spec
    manifest = FeatureManifest(
        spec=catalog.spec,
        crf=settings.dataset.crf,
        settings=settings.features,
        backbone_hash=hash_file(backbone_weights(settings.features.backbone)) if catalog.spec.cameras else None,
        episodes=[EpisodeUse(**row.model_dump()) for row in catalog.in_use],
    )
    store = FeatureStore(stage.workspace.store, manifest)
    if catalog.spec.cameras and (missing := [episode for episode in manifest.episodes if episode.id not in store]):
        backbone = load_backbone(settings.features.backbone).to(pick_device(settings.device))

        def encode(episode: EpisodeUse) -> None:
            store.put(episode.id, extract_features(backbone, store, episode))

        # An episode to a thread keeps decoding and writing busy too, and its result independent of their number.
        with ThreadPoolExecutor(settings.threads, initializer=prepare_process, initargs=(1,)) as pool:
            list(track(pool.map(encode, missing), "features", len(missing)))
    write_text(stage.output("features.json"), manifest.model_dump_json())
