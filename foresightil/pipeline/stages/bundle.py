from foresightil.bundle.layout import MODEL_FOLDERS, write_bundle
from foresightil.files import read_json, replacing_folder
from foresightil.pipeline.stage import METRICS, RECORD, Stage
from foresightil.store.catalog import EpisodeUse, read_catalog

IN_LINEAGE = {*EpisodeUse.model_fields, "source", "scripted"}
"""Not an episode's name in its source or its findings, which can show a user's folders."""


def run(stage: Stage) -> None:
    models = {name: stage.input(f"models/{name}") for name in (*MODEL_FOLDERS, "calibrate")}
    lineage = {
        "episodes": [row.model_dump(include=IN_LINEAGE) for row in read_catalog(stage.input("catalog.parquet")).in_use],
        "stages": {
            name: read_json(at / RECORD) for name, at in (models | {"rollouts": stage.input("rollouts")}).items()
        },
        "metrics": {name: read_json(at / METRICS) for name, at in models.items()},
    }
    with replacing_folder(stage.output("bundle")) as draft:
        write_bundle(draft, stage.output("models"), lineage)
    stage.archive(stage.output("bundle"))
