"""A simulator's recipe from `record` to a bundle: time, memory and scores.

uv run python benchmarks/simulated.py RECIPE WORKSPACE [--set KEY=VALUE]
"""

import argparse
from pathlib import Path

from measuring import measure, scoring_options
from pusht import report

from foresightil.params_file import assign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("workspace", type=Path, help="a folder to make")
    options = scoring_options(parser)
    measure(Path.cwd(), "init", options.workspace, "--recipe", options.recipe)
    assign(options.workspace / "params.yaml", options.set)
    seconds, memory = zip(*(measure(options.workspace, *step) for step in (["record"], ["run", "bundle"])), strict=True)
    print(f"record to finished bundle: {sum(seconds):.0f} s, {max(memory):.2f} GB", flush=True)
    report(options.workspace, options.recipe, options.episodes, options.starts)


if __name__ == "__main__":
    main()
