"""Keep a tiny workspace, with its bundle, as this release stores them. Run it once for each new format version:

    PYTHONPATH=tests uv run python tests/stored_formats/make.py

Its recordings are drawn and its backbone is random, so nothing in it was fetched.
"""

import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

from helpers import decisions, reacher_workspace

from foresightil.bundle.layout import FORMAT
from foresightil.files import write_json
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.driver import run_pipeline

SMALLEST = ["encoder.keypoints=2", "encoder.width=4", "timing.chunk=0.8"]
SMALLEST += [f"{model}.width=4" for model in ("policy", "world_model", "value", "uncertainty")]


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        workspace = reacher_workspace(Path(scratch), Path("backbone"), *SMALLEST)
        exclude_episodes(workspace, ["demos:0"], "a test take")
        run_pipeline(workspace)
        write_json(Path("decisions.json"), decisions(workspace.data / "bundle"))
        for folder in (".dvc/cache", ".dvc/tmp", "demos.zarr", "play.zarr"):
            shutil.rmtree(folder)
        Path(".foresightil/lock-holder").unlink()
        with tarfile.open(Path(__file__).with_name(f"version-{FORMAT}.tar.xz"), "x:xz") as archive:
            archive.add(".", filter=anonymous)
