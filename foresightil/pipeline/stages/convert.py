"""Convert the episodes that the store lacks, and lay out the dataset and the catalog."""

from foresightil.pipeline.episode_supply import supply_episodes
from foresightil.pipeline.stage import Stage
from foresightil.store.catalog import Catalog, require_any, write_catalog
from foresightil.store.claims import claim
from foresightil.store.episodes import EpisodeStore
from foresightil.store.lerobot_dataset import write_lerobot_dataset


def run(stage: Stage) -> None:
    catalog = Catalog.model_validate_json(stage.input("scan/episodes.json").read_bytes())
    require_any(catalog.in_use)
    assert catalog.spec
    store = EpisodeStore(stage.workspace.store, catalog.spec, stage.settings.dataset.crf)
    claim(stage.workspace, "episodes", (f"{store.key}/{row.entry}" for row in catalog.rows if not row.broken))
    stage.counts["converted"] += supply_episodes(stage.workspace, store, catalog.in_use, stage.spread)
    write_lerobot_dataset(stage.output("lerobot"), store, catalog.in_use)
    write_catalog(stage.output("catalog.parquet"), catalog)
