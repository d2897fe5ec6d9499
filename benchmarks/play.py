"""What sloppy recordings add to a few scripted Push-T demonstrations, with no simulator in training.

uv run python benchmarks/play.py WORKSPACE [--set KEY=VALUE]
"""

import argparse
from pathlib import Path

from measuring import measure, scoring_options
from pusht import report

from foresightil.params_file import assign

EPISODES = {"expert": 80, "play": 160}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="a folder to make")
    options = scoring_options(parser)
    measure(Path.cwd(), "init", options.workspace, "--recipe", "demo")
    assign(options.workspace / "params.yaml", ["simulator=null", "dataset.held_out=0.12", *options.set])
    for role, count in EPISODES.items():
        measure(options.workspace, "record", "--role", role, "--episodes", count)
        measure(options.workspace, "run", "bundle")
        report(options.workspace, f"After {count} {role} episodes", options.episodes, options.starts)


if __name__ == "__main__":
    main()
