import numpy as np
import pyarrow.parquet as pq
from helpers import SMALL, catalog_rows, new_workspace, reaching, run_in_process
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from foresightil import Controller
from foresightil.files import read_json
from foresightil.pipeline.intake import add_source

IDLE, FRAMES = 6, 30


def test_only_the_operators_frames_of_lerobots_correction_rollouts_count_as_expert(tmp_path):
    vector = {"dtype": "float32", "shape": (2,), "names": ["x", "y"]}
    features = {
        "observation.state": vector,
        "action": vector,
        "observation.images.top": {"dtype": "video", "shape": (32, 32, 3), "names": ["height", "width", "channels"]},
        "intervention": {"dtype": "bool", "shape": (1,), "names": None},
    }
    encoder = {"rgb_encoder": RGBEncoderConfig("h264"), "streaming_encoding": True, "encoder_drop_on_full": False}
    recorder = LeRobotDataset.create("local/corrections", 10, features, root=tmp_path / "rollouts", **encoder)
    for seed in range(9):
        made = reaching(seed, frames=FRAMES, cameras={"top": (32, 32)})
        for row in [0] * IDLE + list(range(FRAMES)):
            by_policy = seed == 0 or 10 <= row < 20
            values = {"observation.state": made["state"][row], "observation.images.top": made["top"][row]}
            values |= {"action": made["action"][row] + 5 * by_policy, "intervention": np.array([not by_policy])}
            recorder.add_frame(values | {"task": "reach"})
        recorder.save_episode()
    recorder.finalize()

    workspace = new_workspace(tmp_path / "workspace", *SMALL, "dataset.held_out=0.2")
    add_source(workspace, tmp_path / "rollouts", {})
    rows = {row.name: row for row in catalog_rows(workspace)}
    assert (rows["0"].role, rows["1"].role, rows["1"].operator) == ("play", "expert", [(0, 16), (26, 36)])
    assert rows["1"].moving == (IDLE, IDLE + FRAMES)
    run_in_process(workspace)

    table = pq.read_table(workspace.data / "lerobot/data")
    assert (len(table), sum(table["intervention"].to_pylist())) == (9 * 36, 8 * 26)
    assert rows["0"].id not in read_json(workspace.data / "models/policy/inputs.json")["trained_on"]
    controller = Controller.from_pretrained(workspace.data / "bundle")
    assert controller.spec.state_names == ("x", "y")
    assert controller.bundle.encoder.limits.high.max() <= 1  # the policy's own actions went up to 6
