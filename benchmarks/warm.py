"""A warm start against a full retraining, after 10% more of the human Push-T demonstrations.

uv run python benchmarks/warm.py SOURCE WORKSPACE
"""

from pathlib import Path

from measuring import answer, pusht_options, seconds


def main() -> None:
    options = pusht_options(__doc__)
    workspace = options.workspace

    seconds(Path.cwd(), "init", workspace, "--recipe", options.recipe)
    seconds(workspace, "add", options.source.resolve())
    recorded = [episode["id"] for episode in sorted(answer(workspace, "episodes"), key=lambda row: int(row["name"]))]
    later = recorded[round(len(recorded) / 1.1) :]
    seconds(workspace, "exclude", *later, "--why", "not recorded yet")
    seconds(workspace, "run", "bundle", *(f"--set={each}" for each in options.set))
    seconds(workspace, "include", *later)
    print(f"{len(recorded) - len(later)} episodes, then {len(later)} more; {options.episodes} starts")
    for how in ("--warm", "--cold"):
        taken = seconds(workspace, "run", "bundle", how)
        summary = answer(workspace, "evaluate", "--episodes", options.episodes, "--seed", options.starts)
        scores = ", ".join(f"{mode} {figures['score']:.3f}" for mode, figures in summary.items())
        print(f"  run {how}: {taken:.0f} s; {scores}", flush=True)


if __name__ == "__main__":
    main()
