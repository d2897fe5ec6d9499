"""Every finished model and bundle, by hash, so that the next run does not erase them."""

from contextlib import suppress
from pathlib import Path

from foresightil.bundle.checkpoint import hash_made
from foresightil.bundle.layout import BundleFiles
from foresightil.bundle.publication import Results
from foresightil.errors import BundleError
from foresightil.files import copy_folder, write_text
from foresightil.workspace import Workspace

RESULTS = "results.json"


class History:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.folder = workspace, workspace.history

    def model(self, stage: str, made: str) -> Path:
        return self.folder / stage / made

    def keep_model(self, stage: str, folder: Path) -> None:
        self._keep(folder, self.model(stage, hash_made(folder)))

    def keep_bundle(self, folder: Path) -> None:
        """Unless it is missing or damaged."""
        with suppress(BundleError):
            if not any((bundle := BundleFiles.open(folder)).faults()):
                self._keep(folder, self.folder / "bundle" / bundle.id)

    def bundles(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("bundle/[0-9a-f]*"), key=lambda folder: folder.stat().st_mtime_ns)

    def keep_results(self, results: Results) -> None:
        write_text(self.folder / "evaluate" / f"{results.bundle}.json", results.model_dump_json())

    def results(self, bundle: str) -> Results | None:
        for path in (self.workspace.data / "reports/evaluation" / RESULTS, self.folder / "evaluate" / f"{bundle}.json"):
            if path.exists() and (results := Results.parse(path.read_bytes(), str(path))).bundle == bundle:
                return results
        return None

    def _keep(self, folder: Path, kept: Path) -> None:
        if not kept.exists():
            copy_folder(folder, kept)
