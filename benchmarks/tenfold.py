"""The whole Push-T recipe on the usual amount of data and on ten times as much: time, memory and disk.

    uv run python benchmarks/tenfold.py FOLDER [dvc] [prefect]

The demonstrations are scripted, and are kept in FOLDER for the next time.
"""

import shutil
import sys
import time
from itertools import pairwise
from pathlib import Path

from measuring import answer, gigabytes, measure, seconds

from foresightil.cli.output import print_table

EPISODES = 200, 2000
OUTPUTS = {
    "add and convert": "catalog.parquet",
    "features": "features.json",
    "encoder and latents": "latents",
    "the other models": "bundle",
}


def recording(folder: Path, episodes: int) -> Path:
    if not (recorder := folder / f"recorder-{episodes}").exists():
        seconds(folder, "init", recorder, "--recipe", "pusht")
        seconds(recorder, "record", "--episodes", episodes)
    return next(recorder.glob("data/raw/*.zarr"))


def column(workspace: Path, source: Path, engine: str) -> list[str]:
    shutil.rmtree(workspace, ignore_errors=True)
    seconds(workspace.parent, "init", workspace, "--recipe", "pusht")
    began = time.time()
    memory = max(measure(workspace, *each)[1] for each in (["add", source], ["run", "bundle", "--engine", engine]))
    ends = [began, *((workspace / "data" / output).stat().st_mtime for output in OUTPUTS.values())]
    times = [*(end - start for start, end in pairwise(ends)), time.time() - began]
    frames = sum(episode["frames"] for episode in answer(workspace, "episodes"))
    rows = [*(f"{each:.0f} s" for each in times), f"{memory:.1f} GB", f"{gigabytes(workspace):.2f} GB"]
    return [f"{frames:,}", *rows, answer(workspace, "audit")["id"][:12]]


def main(name: str, *engines: str) -> None:
    (folder := Path(name).resolve()).mkdir(exist_ok=True)
    columns = {"": ["frames", *OUTPUTS, "in all", "peak memory", "disk", "bundle"]}
    for engine in engines or ("dvc", "prefect"):
        for episodes in EPISODES:
            workspace = folder / f"{engine}-{episodes}"
            columns[f"{engine}, {episodes:,}"] = column(workspace, recording(folder, episodes), engine)
            print_table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


if __name__ == "__main__":
    main(*sys.argv[1:])
