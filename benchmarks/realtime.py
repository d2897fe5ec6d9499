"""Can a robot's loop count on it: latency, missed ticks, memory over 100,000 decisions, and the planned share.

    uv run python benchmarks/realtime.py RIG_BUNDLE [latency] [loop] [drift] [memory]

Larger cameras are the rig's pictures enlarged. The 10-step flow runs the bundle's network ten times, which costs what a
policy trained with `policy.flow_steps=10` does.
"""

import copy
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import cycle, islice, product

import numpy as np
import psutil
from PIL import Image

from foresightil import Controller
from foresightil.bundle.parts import Bundle
from foresightil.cli.output import print_table
from foresightil.evaluation.closed_loop import seeds
from foresightil.sim import simulator_class
from foresightil.spec import STATE, Observation

SEARCH = {"candidates": 8, "horizon": 4}
PAUSE = 0.05
"""Seconds before each timed decision. A robot leaves the processor idle between them, and they start cold."""
ROUNDS, EPISODES, TICKS, DECISIONS, SEED = 5, 5, 360, 100_000, 2027
LARGE = 480, 640


def demonstration(seed: int = SEED) -> list[Observation]:
    world, seen = simulator_class("rig")(seed), []
    act = world.demonstrator(np.random.default_rng(seed))
    while not world.done:
        if world.steps % 15 == 0:
            seen.append(world.observe())
        world.step(act())
    return seen


def enlarged(seen: Observation, cameras: int) -> Observation:
    keys = [key for key in seen if key != STATE][:cameras]
    return {**seen, **{key: np.array(Image.fromarray(seen[key]).resize(LARGE[::-1])) for key in keys}}


def with_flow_steps(bundle: Bundle, steps: int) -> Bundle:
    policy = copy.copy(bundle.policy)
    policy.config = policy.config.model_copy(update={"flow_steps": steps})
    return replace(bundle, policy=policy)


def latency(bundle: Bundle, seen: list[Observation]) -> None:
    sizes = {"96 x 128": seen, "480 x 640": [enlarged(each, 3) for each in seen]}
    flows, times = {"flow map": 1, "10-step flow": 10}, defaultdict(list)
    for _, flow, size, mode in product(range(ROUNDS), flows, sizes, ("policy", "gated")):
        # A gated decision that plans is the slowest kind, since it scores its proposal first.
        controller = Controller(with_flow_steps(bundle, flows[flow]), mode, fraction=1, any_size=True, **SEARCH)
        for observation in sizes[size]:
            time.sleep(PAUSE)
            times[flow, size, mode].append(1000 * controller.decide(observation).seconds)
    rows = [
        [
            flow,
            size,
            *(
                "{:.1f}, {:.1f}".format(*np.percentile(times[flow, size, mode], [50, 95]))
                for mode in ("policy", "gated")
            ),
        ]
        for flow, size in product(flows, sizes)
    ]
    print_table(["ms: median, 95th", "three cameras", "direct", "planned"], rows)


def loop(bundle: Bundle, seen: list[Observation], record: str | None) -> None:
    """Two of the three cameras are 480 x 640. Every decision plans, and an episode lasts 12 s."""
    controller, period = Controller(bundle, "plan", any_size=True, record=record, **SEARCH), 1 / 30
    frames, late = [enlarged(each, 2) for each in seen], []
    controller.warm_up()
    for _ in range(EPISODES):
        controller.reset()
        began = time.perf_counter()
        for tick in range(TICKS):
            time.sleep(max(0, began + tick * period - time.perf_counter()))
            controller.select_action(frames[tick // 15 % len(frames)])
            late.append(time.perf_counter() - began - tick * period)
    controller.finish()
    print(
        f"30 Hz{', recording' * bool(record)}: {sum(each > period for each in late)} of {len(late)} ticks missed; "
        f"the slowest ended after {1000 * max(late):.1f} ms"
    )


def drift(bundle: Bundle) -> None:
    """In closed loop, with every picture moved by four pixels and dimmed, as after a knock and at dusk."""
    for shifted, hold in ((False, False), (True, False), (True, True)):
        controller, planned = Controller(bundle, "gated", hold_fraction=hold), []
        for seed in seeds("evaluate", SEED, 100):
            world = simulator_class("rig")(seed)
            controller.reset(seed)
            while not world.done and len(planned) < 500:
                seen = world.observe()
                moved = {key: np.roll(seen[key], 4, axis=1) // 2 for key in controller.spec.cameras if shifted}
                planned.append((decision := controller.decide({**seen, **moved})).planned)
                for action in decision.actions:
                    world.step(action)
        kind = f"{'shifted' if shifted else 'as trained'}, {'held' if hold else 'fixed threshold'}"
        print(f"{kind}: {np.mean(planned):.1%} of {len(planned)} decisions planned, for p = {controller.fraction}")


def memory(bundle: Bundle, seen: list[Observation]) -> None:
    controller = Controller(bundle, "gated", hold_fraction=True, **SEARCH)
    for number, observation in enumerate(islice(cycle(seen), DECISIONS), 1):
        controller.decide(observation)
        if number in (1000, 10_000, DECISIONS // 2, DECISIONS):
            print(f"{psutil.Process().memory_info().rss / 1e6:.1f} MB after {number:,} decisions of one episode")


def main(path: str, *parts: str) -> None:
    bundle, seen = Controller.from_pretrained(path, device="cpu").bundle, demonstration()
    with tempfile.TemporaryDirectory() as folder:
        known = {
            "latency": lambda: latency(bundle, seen),
            "loop": lambda: [loop(bundle, seen, record) for record in (None, folder)],
            "drift": lambda: drift(bundle),
            "memory": lambda: memory(bundle, seen),
        }
        for part in parts or known:
            known[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
