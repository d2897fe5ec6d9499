"""From a new process to the first action, less the time of importing torch, beside LeRobot's Diffusion Policy.

    PYTHONPATH=tests uv run python benchmarks/loading.py WORKSPACE

The workspace's bundle is loaded from its folder, and by id from the cache after publishing it to the tests' loopback
Hub. The peer has random weights.
"""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hub_double import OWNER, serving
from latency import diffusion_policy
from measuring import seconds

ROUNDS, REPO = 7, f"{OWNER}/benchmark"
TIMED = "import time, torch; began = time.perf_counter()\n{}\nprint(time.perf_counter() - began)"
OURS = """import numpy
from foresightil import Controller
controller = Controller.from_pretrained({}, mode="plan")
controller.select_action({{key: numpy.zeros(shape, "uint8") for key, shape in controller.spec.shapes.items()}})"""
PEER = """from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy
policy = DiffusionPolicy.from_pretrained({!r})
policy.select_action({{"observation.image": torch.zeros(1, 3, 96, 96), "observation.state": torch.zeros(1, 2)}})"""


def main(workspace: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        diffusion_policy().save_pretrained(scratch)
        by_id = OURS.format(f"{REPO!r}, revision='v1'")
        scripts = {
            "a folder": OURS.format(repr(str(workspace / "data/bundle"))),
            "a Hub id, cached, asking the Hub": by_id,
            "a Hub id, cached, HF_HUB_OFFLINE": f"import os; os.environ['HF_HUB_OFFLINE'] = '1'\n{by_id}",
            "LeRobot's Diffusion Policy, a folder": PEER.format(scratch),
        }
        with serving(Path(scratch, "hf"), patch):
            print(f"publish {seconds(workspace, 'publish', REPO):.2f} s", end=", ")
            print(f"pull {seconds(Path(scratch), 'pull', REPO):.2f} s")
            times = defaultdict(list)
            for _ in range(ROUNDS):  # in turns, so that a busy moment slows all alike
                for name, script in scripts.items():
                    done = subprocess.run([sys.executable, "-c", TIMED.format(script)], capture_output=True, check=True)
                    times[name].append(float(done.stdout.split()[-1]))
    for name, each in times.items():
        print(f"  {statistics.median(each):6.2f} s  {name}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
