"""One decision, image in to actions out, beside one of LeRobot's Diffusion Policy.

    uv run python benchmarks/latency.py BUNDLE

The peer has the architecture of `lerobot/diffusion_pusht` and random weights, which take the same time.
"""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy

from foresightil import Controller
from foresightil.sim.pusht import PushT
from foresightil.spec import ACTION, IMAGE, STATE, Observation

ROUNDS, DECISIONS_PER_ROUND = 7, 100
PEER = "Diffusion Policy, horizon 16, 10 DDIM steps"


def diffusion_policy() -> DiffusionPolicy:
    config = DiffusionConfig(
        input_features={
            IMAGE: PolicyFeature(FeatureType.VISUAL, (3, 96, 96)),
            STATE: PolicyFeature(FeatureType.STATE, (2,)),
        },
        output_features={ACTION: PolicyFeature(FeatureType.ACTION, (2,))},
        horizon=16,
        n_action_steps=8,
        noise_scheduler_type="DDIM",
        num_inference_steps=10,
        crop_shape=(84, 84),
        use_group_norm=True,
        pretrained_backbone_weights=None,
        device="cpu",
    )
    return DiffusionPolicy(config).eval()


def deciding(policy: DiffusionPolicy) -> Callable[[Observation], object]:
    def decide(observation: Observation) -> object:
        policy.reset()  # empties its queue of actions, so that it decides
        image = torch.from_numpy(observation[IMAGE]).permute(2, 0, 1) / 255
        return policy.select_action({IMAGE: image[None], STATE: torch.from_numpy(observation[STATE])[None] / 256 - 1})

    return decide


def main(bundle: str) -> None:
    load = partial(Controller.from_pretrained, bundle, device="cpu", threads=torch.get_num_threads())
    deciders = {
        PEER: deciding(diffusion_policy()),
        "policy alone": load(mode="policy").decide,
        "planned, 32 candidates by 3 chunks": load(mode="plan", candidates=32, horizon=3).decide,
        "the same on one thread, the default": load(mode="plan", candidates=32, horizon=3, threads=1).decide,
        "planned, through ONNX Runtime": load(mode="plan", candidates=32, horizon=3, onnx=True).decide,
        "that on one thread": load(mode="plan", candidates=32, horizon=3, onnx=True, threads=1).decide,
    }
    observations = [PushT(seed).observe() for seed in range(DECISIONS_PER_ROUND)]
    seconds = defaultdict(list)
    for _ in range(ROUNDS):  # in turns, so that a busy moment slows all alike
        for name, decide in deciders.items():
            for observation in observations[: 1 if name == PEER else None]:
                began = time.perf_counter()
                decide(observation)
                seconds[name].append(time.perf_counter() - began)
    print(f"Median of each, back to back on {torch.get_num_threads()} threads")
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"  {name:45} {1000 * median:8.2f} ms {statistics.median(seconds[PEER]) / median:6.0f} times as fast")


if __name__ == "__main__":
    main(sys.argv[1])
