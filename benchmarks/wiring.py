"""How often the wiring check refuses a miswired robot, and how often a sound one whose light or scene has changed.

uv run python benchmarks/wiring.py BUNDLE SIMULATOR
"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from foresightil import Controller
from foresightil.evaluation.closed_loop import seeds
from foresightil.sim import simulator_class
from foresightil.spec import STATE, Observation

STARTS, SEED = 200, 2027


def changed(seen: Observation, rng: np.random.Generator) -> Iterator[tuple[str, Observation]]:
    cameras = [key for key in seen if key != STATE]

    def lit(gains: np.ndarray) -> Observation:
        return {**seen, **{key: (seen[key] * gains).clip(0, 255).astype(np.uint8) for key in cameras}}

    def cluttered(image: np.ndarray) -> np.ndarray:
        image, (height, width) = image.copy(), image.shape[:2]
        for _ in range(3):
            top, left = rng.integers(height), rng.integers(width)
            image[top : top + height // 4, left : left + width // 4] = rng.integers(0, 256, 3)
        return image

    yield "sound: as it is", seen
    yield "sound: 0.4 to 1.4 times as bright", lit(rng.uniform(0.4, 1.4))
    yield "sound: each colour 0.6 to 1.2 times as bright", lit(rng.uniform(0.6, 1.2, 3))
    yield "sound: three strange objects", {**seen, **{key: cluttered(seen[key]) for key in cameras}}
    yield "sound: cameras shifted by a tenth", {**seen, **{key: np.roll(seen[key], 10, (0, 1)) for key in cameras}}
    for name, base in (("", seen), (", in other light", lit(rng.uniform(0.6, 1.1, 3)))):
        for one, other in combinations(cameras, 2):
            yield f"two cameras swapped{name}", {**base, one: base[other], other: base[one]}
        yield f"BGR on every camera{name}", {**base, **{key: base[key][..., ::-1] for key in cameras}}
    for key in cameras:
        yield "BGR on one camera", {**seen, key: seen[key][..., ::-1]}
        yield "one camera upside down", {**seen, key: seen[key][::-1, ::-1]}
    yield "state 57 times too large", {**seen, STATE: np.degrees(seen[STATE])}
    yield "state 57 times too small", {**seen, STATE: np.radians(seen[STATE])}


def main(bundle: str, simulator: str) -> None:
    controller, rng = Controller.from_pretrained(bundle), np.random.default_rng(SEED)
    tried, refused = Counter[str](), Counter[str]()
    for seed in seeds("evaluate", SEED, STARTS):
        for name, observation in changed(simulator_class(simulator)(seed).observe(), rng):
            tried[name] += 1
            refused[name] += bool(controller.check(observation).faults)
    for name, count in tried.items():
        print(f"{refused[name]:4} of {count} refused   {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
