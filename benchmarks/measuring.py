"""Run the command as a user does, and measure it."""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

COMMAND = str(Path(sys.executable).with_name("foresightil"))
# For where training is not what is measured.
BRIEF = [f"--set={name}.steps=20" for name in ("encoder", "policy", "world_model", "value", "uncertainty")]
BRIEF += ["--set=policy.distill_steps=20", "--set=benefit.steps=20", "--set=benefit.searches=20"]


def seconds(folder: Path, *arguments: object) -> float:
    began = time.perf_counter()
    done = subprocess.run([COMMAND, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"foresightil {arguments} failed:\n{done.stderr}")
    return time.perf_counter() - began


def measure(folder: Path, *arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of resident memory summed over all of the command's processes, in GB."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([COMMAND, *map(str, arguments)], cwd=folder, stdout=sys.stderr)
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                sys.exit(f"foresightil {arguments} failed")
            return time.perf_counter() - began, peak / 1e9


def gigabytes(folder: Path) -> float:
    """On disk, where a file with several names counts once."""
    return sum({(found := file.stat()).st_ino: found.st_size for file in folder.glob("**/*")}.values()) / 1e9


def answer(folder: Path, *arguments: object) -> Any:
    command = [COMMAND, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)


def pusht_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("source", type=Path, help="the demonstrations, as a Diffusion Policy zarr")
    parser.add_argument("workspace", type=Path, help="a folder to make")
    parser.add_argument("--recipe", default="pusht")
    return scoring_options(parser)


def scoring_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--starts", type=int, default=2027, help="the evaluation seed; tune on another one")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser.parse_args()
