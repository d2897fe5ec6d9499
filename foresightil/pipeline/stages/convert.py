"""Convert the episodes that the store lacks, and lay out the dataset and the catalog."""

from concurrent.futures import ThreadPoolExecutor

from foresightil.errors import SourceError
from foresightil.files import replacing_folder
from foresightil.pipeline.stage import Stage
from foresightil.progress import track
from foresightil.store.catalog import Catalog, require_enough, write_catalog
from foresightil.store.episodes import EpisodeStore
from foresightil.store.lerobot_dataset import write_lerobot_dataset
from foresightil.store.source_list import SourceList


def run(stage: Stage) -> None:
    catalog = Catalog.model_validate_json(stage.input("scan/episodes.json").read_bytes())
    require_enough(catalog.in_use)
    assert catalog.spec
    store = EpisodeStore(stage.workspace.store, catalog.spec, stage.settings.dataset.crf)
    missing = [row for row in catalog.in_use if row.id not in store]
    for label in sorted({row.source for row in missing}):
        _convert(stage, store, label, [row.id for row in missing if row.source == label])
    with replacing_folder(stage.output("lerobot")) as draft:
        write_lerobot_dataset(draft, store, catalog.in_use)
    write_catalog(stage.output("catalog.parquet"), catalog)


def _convert(stage: Stage, store: EpisodeStore, label: str, ids: list[str]) -> None:
    sources = SourceList(stage.workspace)
    record, reader = sources.records()[label], sources.open(label)
    positions = {listed.id: position for position, listed in enumerate(sources.listing(label, record).episodes)}

    def convert(episode_id: str) -> None:
        if episode_id not in positions:
            raise SourceError(f"The source {label} changed during this run. Run again.")
        store.put(episode_id, reader.episode(positions[episode_id], record.mapping))

    with ThreadPoolExecutor(stage.settings.threads) as pool:
        list(track(pool.map(convert, ids), f"converting {label}", len(ids)))
