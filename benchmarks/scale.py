"""How time, memory and disk grow with the data, on made-up recordings.

uv run python benchmarks/scale.py [many|long|rates]
"""

import argparse
import shutil
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from measuring import BRIEF, answer, gigabytes, measure, seconds
from synthetic import FPS, write_episodes

from foresightil.store.latents import LatentFile, write_latents

MANY, ADDED = 2000, 10
CAMERAS, FRAMES, SIZE = 3, 300, (240, 320)
STREAMED_HOURS = 15
LAB_EPISODES, LAB_SIZE = (6, 24), (480, 640)


def many_episodes(folder: Path) -> None:
    source, workspace = folder / "source", folder / "workspace"
    write_episodes(source, range(MANY), 36, (96, 96))
    seconds(folder, "init", workspace)
    print(f"{MANY:,} episodes of 36 frames at 96 px")
    for command in (["add", source], ["run", "convert", *BRIEF], ["run", "features"], ["run"]):
        print(f"  first {' '.join(map(str, command[:2]))}: {seconds(workspace, *command):.1f} s", flush=True)
    for command in ("--help", "status", "run", "episodes"):
        times = [seconds(workspace, command) for _ in range(5)]
        print(f"  {command}, with nothing to do: {median(times):.2f} s (at most {max(times):.2f})")
    write_episodes(source, range(MANY, MANY + ADDED), 36, (96, 96))
    print(
        f"  status after {ADDED} more: {seconds(workspace, 'status'):.2f} s",
        answer(workspace, "status")["why"]["convert"],
    )
    print(f"  run features after {ADDED} more: {seconds(workspace, 'run', 'features'):.1f} s", flush=True)


def long_recordings(folder: Path) -> None:
    print(f"{CAMERAS} cameras of {SIZE[0]} x {SIZE[1]} at {FPS} Hz")
    for episodes in (3, 30):
        source, workspace = folder / f"source-{episodes}", folder / f"workspace-{episodes}"
        write_episodes(source, range(episodes), FRAMES, SIZE, CAMERAS)
        seconds(folder, "init", workspace)
        commands = {"add": ["add", source], "convert": ["run", "convert", *BRIEF], "features": ["run", "features"]}
        taken = {name: measure(workspace, *command) for name, command in commands.items()}
        print(f"  {episodes} episodes: " + "; ".join(f"{n} {s:.1f} s, {gb:.2f} GB" for n, (s, gb) in taken.items()))
        shutil.rmtree(source)
    hours = episodes * FRAMES / FPS / 3600
    seconds(workspace, "run", "latents", "--set=policy.steps=500")
    latents = workspace / "data/latents"
    repeated = list(islice(cycle(LatentFile(latents)), int(STREAMED_HOURS / hours * episodes)))
    shutil.rmtree(latents)
    write_latents(latents, [episode.use for episode in repeated], repeated)
    size = sum(episode.latents.nbytes for episode in repeated) / 1e9
    for memory in (2, 100):
        seconds(workspace, "run", "convert", f"--set=resources.memory_gb={memory}")
        taken, peak = measure(workspace, "stage", "policy")
        print(f"  500 steps on {size:.1f} GB of latents with memory_gb={memory}: {taken:.0f} s, {peak:.2f} GB")


def rates(folder: Path) -> None:
    """What each further hour of a lab's recordings costs: the difference of two sizes, which leaves out starting up."""
    costs = []
    for episodes in LAB_EPISODES:
        source, workspace = folder / "source", folder / f"workspace-{episodes}"
        write_episodes(source, range(episodes), FRAMES, LAB_SIZE, CAMERAS)
        seconds(folder, "init", workspace, "--recipe", "yam")
        cost = {"seconds to add": seconds(workspace, "add", source)}
        for stage in ("convert", "features", "latents"):
            cost[f"seconds up to {stage}"] = seconds(workspace, "run", stage, *BRIEF)
        places = ("data/store/episodes", "data/store/features", "data/latents", ".dvc/cache", ".")
        costs.append(cost | {f"GB in {place}": gigabytes(workspace / place) for place in places})
    hours = (LAB_EPISODES[1] - LAB_EPISODES[0]) * FRAMES / FPS / 3600
    print(f"For each hour of {CAMERAS} cameras of {LAB_SIZE[0]} x {LAB_SIZE[1]} at {FPS} Hz, under the yam recipe")
    for name, small in costs[0].items():
        print(f"  {name}: {(costs[1][name] - small) / hours:,.2f}")


def main() -> None:
    cases = {"many": many_episodes, "long": long_recordings, "rates": rates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=cases)
    chosen = parser.parse_args().case
    for name in [chosen] if chosen else cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
