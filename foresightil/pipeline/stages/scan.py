"""List the episodes, and fingerprint the trials and each stage's code."""

from foresightil.files import hash_files, hash_value, replacing_folder
from foresightil.pipeline.fingerprint import stage_fingerprints
from foresightil.pipeline.graph import read_graph
from foresightil.pipeline.stage import Stage
from foresightil.store.catalog import Catalog, build_catalog
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace


def run(stage: Stage) -> None:
    write_scan(stage.workspace, scan_files(stage.workspace, build_catalog(SourceList(stage.workspace))))


def scan_files(workspace: Workspace, catalog: Catalog) -> dict[str, bytes]:
    """The stage's output, by path under `data/scan`."""
    trials = hash_value(hash_files(workspace.trials))
    return {"episodes.json": catalog.model_dump_json().encode(), "trials": trials.encode(), **code_files(workspace)}


def code_files(workspace: Workspace) -> dict[str, bytes]:
    fingerprints = stage_fingerprints(workspace, read_graph(workspace))
    return {f"code/{name}": fingerprint.encode() for name, fingerprint in fingerprints.items()}


def write_scan(workspace: Workspace, files: dict[str, bytes]) -> None:
    with replacing_folder(workspace.data / "scan") as draft:
        (draft / "code").mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)
