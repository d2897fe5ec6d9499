"""A client of the server, and the reacher's observations in each layout."""

from contextlib import contextmanager

import numpy as np
import pytest
from helpers import reached
from websockets import ConnectionClosed
from websockets.sync.client import connect

from foresightil.serving.wire import pack, unpack
from foresightil.spec import IMAGE, STATE

(EPISODE,) = reached([77])
FRAMES = [{IMAGE: image, STATE: state} for image, state in zip(EPISODE["img"], EPISODE["state"], strict=True)]
FIRST = FRAMES[0]
NOISE = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)


def yam(frame, **more):
    return {"images": {"top": frame[IMAGE]}, "state": frame[STATE], "prompt": "reach", **more}


def libero(frame):
    return {"observation/image": frame[IMAGE], "observation/wrist_image": NOISE, "observation/state": frame[STATE]}


def aloha(frame, camera="cam_high"):
    return {"images": {camera: frame[IMAGE].transpose(2, 0, 1)}, "state": frame[STATE]}


def droid(frame):
    joints, gripper = frame[STATE]
    return {
        "observation/exterior_image_1_left": frame[IMAGE],
        "observation/joint_position": [float(joints)],
        "observation/gripper_position": gripper,
    }


class Client:
    def __init__(self, socket):
        self.socket, self.metadata = socket, unpack(socket.recv(10))

    def ask(self, request):
        self.socket.send(pack(request))
        answer = self.socket.recv(10)
        assert isinstance(answer, bytes), answer
        return unpack(answer)

    def refusal(self, request):
        self.socket.send(pack(request) if isinstance(request, dict) else request)
        cause = self.socket.recv(10)
        assert isinstance(cause, str)
        with pytest.raises(ConnectionClosed) as closed:
            self.socket.recv(10)
        assert closed.value.rcvd.code == 1011
        return cause


@contextmanager
def client(port, **options):
    with connect(f"ws://127.0.0.1:{port}", proxy=None, **options) as socket:
        yield Client(socket)
