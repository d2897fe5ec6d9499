"""From human Push-T demonstrations to a bundle, with and without the simulator: time, memory and scores.

uv run python benchmarks/pusht.py SOURCE WORKSPACE [--recipe pusht-large] [--set simulator=null]
"""

from pathlib import Path

from measuring import answer, measure, pusht_options

from foresightil.text import signed_interval


def report(workspace: Path, title: str, episodes: int, seed: int) -> None:
    summary = answer(workspace, "evaluate", "--episodes", episodes, "--seed", seed)
    print(f"\n{title}: {episodes} episodes, evaluation seed {seed}")
    for mode, figures in summary.items():
        gains, tasks = figures.pop("difference", {}), figures.pop("tasks", {})
        print(f"  {mode:7}" + "  ".join(f"{name} {value:.3f}" for name, value in figures.items()))
        for name, gain in gains.items():
            print(f"    gain in {name}: {signed_interval(gain)}")
        for task, own in tasks.items():
            print(f"    {task}: success {own['success']:.3f}")
    policy, plan, gated = (summary[mode]["score"] for mode in ("policy", "plan", "gated"))
    if policy < plan:
        print(f"  planning closes {(plan - policy) / (1 - policy):.0%} of the policy's gap to 1")
        print(f"  gating keeps {(gated - policy) / (plan - policy):.0%} of that gain")
    for stage, step in answer(workspace, "audit")["stages"].items():
        if metrics := step["metrics"]:
            print(f"  {stage}: " + ", ".join(f"{name} {value:.4g}" for name, value in metrics.items()), flush=True)


def main() -> None:
    options = pusht_options(__doc__)
    workspace = options.workspace

    measure(Path.cwd(), "init", str(workspace), "--recipe", options.recipe)
    steps = ["add", str(options.source.resolve())], ["run", "bundle", *(f"--set={each}" for each in options.set)]
    seconds, memory = zip(*(measure(workspace, *step) for step in steps), strict=True)
    print(f"add to finished bundle: {sum(seconds):.0f} s, {max(memory):.2f} GB")
    if "simulator=null" not in options.set:
        report(workspace, "With the simulator", options.episodes, options.starts)
        measure(workspace, "run", "bundle", "--set", "simulator=null")
    report(workspace, "From the demonstrations alone", options.episodes, options.starts)


if __name__ == "__main__":
    main()
