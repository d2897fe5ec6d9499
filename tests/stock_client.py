"""Run in an environment that holds only openpi-client: PORT KEY FRAMES.npz. Prints what it saw as JSON."""

import json
import sys

import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.image_tools import resize_with_pad
from openpi_client.websocket_client_policy import WebsocketClientPolicy

port, key, saved = sys.argv[1:]
with np.load(saved) as arrays:
    frames = list(zip(arrays["img"], arrays["state"], strict=True))


def connect(key=key):
    return WebsocketClientPolicy("127.0.0.1", int(port), key)


def failure(call):
    try:
        call()
    except Exception as error:
        return str(error)


def aloha(image, state):
    return {"images": {"cam_high": resize_with_pad(image, 224, 224).transpose(2, 0, 1)}, "state": state}


policy, (image, state) = connect(), frames[0]
metadata = policy.get_server_metadata()
broker = ActionChunkBroker(policy, metadata["action_horizon"])
own = [broker.infer({"observation.image": each, "observation.state": at, "seed": np.int64(0)}) for each, at in frames]
broker = ActionChunkBroker(connect(), 10)
droid = {
    "observation/exterior_image_1_left": resize_with_pad(image, 224, 224),
    "observation/joint_position": state[:1].astype(float),
    "observation/gripper_position": state[1:].astype(float),
    "prompt": "do something",
    "seed": 0,
}
seen = {
    "metadata": metadata,
    "own": own,
    "aloha": [broker.infer(aloha(*frame))["actions"] for frame in frames],
    "droid": connect().infer(droid)["actions"],
    "nan": failure(lambda: connect().infer(aloha(image, state * np.nan))),
    "wrong key": failure(lambda: connect(key + "x")),
    "no key": failure(lambda: connect(None)),
}
print(json.dumps(seen, default=np.ndarray.tolist))
