"""How much of always planning's gain each kind of gate keeps, against a random gate, on the same starts.

    uv run python benchmarks/gate.py BUNDLE [--episodes N] [--fraction P] [--gate NAME]

Each gate's threshold is first calibrated in closed loop, on other starts, so that all plan alike often.
"""

import argparse
from dataclasses import replace

from foresightil import Controller
from foresightil.evaluation.closed_loop import EVALUATE, closed_loop, planned_fraction
from foresightil.evaluation.comparison import figure
from foresightil.evaluation.statistics import paired_difference
from foresightil.settings import GateSettings
from foresightil.training.calibration import calibrate_in_closed_loop

GATES = {
    "benefit-sum": ("benefit", True),
    "benefit": ("benefit", False),
    "error": ("error", False),
    "random-sum": ("random", True),  # plans at nearly even intervals, knowing nothing
    "random": ("random", False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="of a Push-T recipe: a folder or a Hub id")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--starts", type=int, default=2029, help="the evaluation seed; tune on another one")
    parser.add_argument("--fraction", type=float, default=0.25)
    parser.add_argument("--gate", choices=GATES, action="append", help="beside random; default: all")
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    gates = list(dict.fromkeys([*(options.gate or GATES), "random"]))
    decider = Controller.from_pretrained(options.bundle).decider
    with closed_loop("pusht", options.cores) as loop:
        starts = loop.starts(EVALUATE, options.starts, options.episodes, decider.tasks)
        runs = {mode: loop.run(replace(decider, mode=mode), starts, mode) for mode in ("policy", "plan")}
        for gate in gates:
            signal, accumulate = GATES[gate]
            gated = replace(decider, mode="gated", signal=signal, accumulate=accumulate)
            curve, _ = calibrate_in_closed_loop(loop, gated, GateSettings(fraction=options.fraction, episodes=30), 0)
            runs[gate] = loop.run(replace(gated, threshold=curve.threshold(options.fraction)), starts, gate)
    for title, rollouts in runs.items():
        print(f"{title:12}", "  ".join(f"{name} {figure(rollouts, name).mean():.3f}" for name in rollouts[0].figures))
    for name in ("score", "success"):
        figures = {title: figure(rollouts, name) for title, rollouts in runs.items()}
        alone, planned = figures["policy"].mean(), figures["plan"].mean()
        print(f"{name}: {alone:.3f} alone, {planned:.3f} always planning")
        for gate in gates:
            own, lead = figures[gate].mean(), paired_difference(figures[gate], figures["random"])
            print(
                f"  {gate:12}{own:.3f}, planning {planned_fraction(runs[gate]):.1%}: keeps "
                f"{(own - alone) / (planned - alone):.0%};",
                "{mean:+.4f} ({low:+.4f} to {high:+.4f}) over random".format(**lead),
            )


if __name__ == "__main__":
    main()
