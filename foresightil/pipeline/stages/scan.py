"""List the episodes and fingerprint each stage's code."""

from foresightil.files import replacing_folder
from foresightil.pipeline.fingerprint import code_fingerprint
from foresightil.pipeline.stage import Stage, read_graph
from foresightil.store.catalog import build_catalog
from foresightil.store.source_list import SourceList


def run(stage: Stage) -> None:
    catalog = build_catalog(SourceList(stage.workspace))
    with replacing_folder(stage.output("scan")) as draft:
        (draft / "episodes.json").write_text(catalog.model_dump_json(), encoding="utf-8")
        (draft / "code").mkdir()
        for name in read_graph(stage.workspace):
            (draft / "code" / name).write_text(code_fingerprint(name), encoding="utf-8")
