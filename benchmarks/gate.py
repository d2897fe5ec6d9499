"""How much of always planning's gain each of the gate's signals keeps, against a random gate, on the same starts.

    uv run python benchmarks/gate.py BUNDLE [--episodes N] [--fraction P]

Each signal's threshold is first calibrated in closed loop, on other starts, so that all plan alike often.
"""

import argparse
from dataclasses import replace
from typing import get_args

from foresightil import Controller
from foresightil.evaluation.closed_loop import EVALUATE, closed_loop, planned_fraction
from foresightil.evaluation.comparison import figure
from foresightil.evaluation.statistics import paired_difference
from foresightil.settings import GateSettings, Signal
from foresightil.training.calibration import calibrate_in_closed_loop

SIGNALS = get_args(Signal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="of a Push-T recipe: a folder or a Hub id")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--starts", type=int, default=2029, help="the evaluation seed; tune on another one")
    parser.add_argument("--fraction", type=float, default=0.25)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    decider = Controller.from_pretrained(options.bundle).decider
    with closed_loop("pusht", options.cores) as loop:
        starts = loop.starts(EVALUATE, options.starts, options.episodes, decider.tasks)
        runs = {mode: loop.run(replace(decider, mode=mode), starts, mode) for mode in ("policy", "plan")}
        for signal in SIGNALS:
            gated = replace(decider, mode="gated", signal=signal)
            curve, _ = calibrate_in_closed_loop(loop, gated, GateSettings(fraction=options.fraction, episodes=30), 0)
            runs[signal] = loop.run(replace(gated, threshold=curve.threshold(options.fraction)), starts, signal)
    for title, rollouts in runs.items():
        print(f"{title:8}", "  ".join(f"{name} {figure(rollouts, name).mean():.3f}" for name in rollouts[0].figures))
    for name in ("score", "success"):
        figures = {title: figure(rollouts, name) for title, rollouts in runs.items()}
        alone, planned = figures["policy"].mean(), figures["plan"].mean()
        print(f"{name}: {alone:.3f} alone, {planned:.3f} always planning")
        for signal in SIGNALS:
            own, lead = figures[signal].mean(), paired_difference(figures[signal], figures["random"])
            print(
                f"  {signal:8}{own:.3f}, planning {planned_fraction(runs[signal]):.1%}: keeps "
                f"{(own - alone) / (planned - alone):.0%};",
                "{mean:+.3f} ({low:+.3f} to {high:+.3f}) over random".format(**lead),
            )


if __name__ == "__main__":
    main()
