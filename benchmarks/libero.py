"""LIBERO Goal from HDF5 files to success rates: one policy for all tasks, then specialists and their fusion.

uv run python benchmarks/libero.py SOURCE WORKSPACE [--set KEY=VALUE]
"""

import argparse
from pathlib import Path

from measuring import measure, scoring_options
from pusht import report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of LIBERO's files, such as one that `record` wrote")
    parser.add_argument("workspace", type=Path, help="a folder to make")
    options = scoring_options(parser)
    measure(Path.cwd(), "init", options.workspace, "--recipe", "libero-goal")
    measure(options.workspace, "add", options.source.resolve())
    for title, change in {"One policy": options.set, "Specialists": ["policy.specialists=true"]}.items():
        seconds, memory = measure(options.workspace, "run", "bundle", *(f"--set={each}" for each in change))
        print(f"{title}, to the bundle: {seconds:.0f} s, {memory:.2f} GB")
        report(options.workspace, title, options.episodes, options.starts)


if __name__ == "__main__":
    main()
