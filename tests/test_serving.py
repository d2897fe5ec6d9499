import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from helpers import SCRIPTS
from serving_client import EPISODE, FIRST, FRAMES, NOISE, aloha, client, droid, libero, yam
from websockets import ConnectionClosed, InvalidStatus

from foresightil import Controller
from foresightil.errors import ForesightError, SettingsError
from foresightil.serving.cameras import CameraMatcher
from foresightil.serving.checking import check_saved, checking
from foresightil.serving.conversation import goal_named
from foresightil.serving.server import ServerOptions, serving
from foresightil.serving.wire import RequestError, pack
from foresightil.spec import IMAGE, STATE, RobotSpec

ANY_PORT = ServerOptions(port=0)
IN_DEGREES = FIRST | {STATE: FIRST[STATE] + 90}


@pytest.fixture(scope="module")
def controller(reacher):
    return Controller.from_pretrained(reacher.data / "bundle", "gated", any_size=True)


@pytest.fixture(scope="module")
def port(controller):
    with serving(controller, ANY_PORT) as port:
        yield port


def in_process(controller, frames, steps=None, seed=0, **aim):
    fork = controller.fork(steps=steps)
    fork.reset(seed, **aim)
    return [fork.decide(frame) for frame in frames]


def starts_episode(reply):
    return reply["gate"] is None


def test_the_real_openpi_client_gets_the_in_process_actions(controller, tmp_path):
    uv = os.environ.get("UV") or shutil.which("uv") or pytest.fail("This test needs uv: `uv run pytest`.")
    # The client imports typing_extensions, and does not declare it. Its NumPy 1 is built only for older Pythons.
    needs = ["--with", "openpi-client==0.1.2", "--with", "typing-extensions"]
    command = [uv, "run", "--no-project", "--isolated", "--python", ">=3.9,<3.13", *needs, "python"]
    np.savez(tmp_path / "frames.npz", **EPISODE)
    with serving(controller, ServerOptions(port=0, api_key="s3cret")) as port:
        script = [Path(__file__).with_name("stock_client.py"), str(port), "s3cret", tmp_path / "frames.npz"]
        environment = os.environ | {"no_proxy": "127.0.0.1," + os.environ.get("no_proxy", "")}
        done = subprocess.run([*command, *script], env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    seen, (first, second) = json.loads(done.stdout), in_process(controller, FRAMES[::8])
    assert seen["metadata"].items() >= {"state_dim": 2, "action_dim": 2, "action_horizon": 8, "fps": 10}.items()
    assert [each["actions"] for each in seen["own"]] == [*first.actions.tolist(), *second.actions.tolist()][:14]
    last = seen["own"][-1]
    assert (last["planned"], last["gate"], last["late"]) == (second.planned, second.gate, False)
    assert last["server_timing"]["infer_ms"] == 1000 * last["seconds"] > 0
    assert np.shape(seen["aloha"]) == (14, 2)
    np.testing.assert_allclose(seen["droid"], first.chunk[:10], atol=0.05)
    assert "NaN" in seen["nan"] and "401" in seen["wrong key"] and "401" in seen["no key"]


@pytest.mark.parametrize(
    ("layout", "steps", "rows"),
    [
        (dict, 8, 8),
        (droid, 8, 10),
        (libero, 5, 5),
        (aloha, 10, 10),
        (yam, 8, 8),
        (lambda frame: yam(frame, steps=3), 3, 3),
    ],
)
def test_each_layout_gets_the_rows_that_its_client_needs(controller, port, layout, steps, rows):
    with client(port) as robot:
        for frame, expected in zip(FRAMES[::5], in_process(controller, FRAMES[::5], steps), strict=True):
            np.testing.assert_array_equal(robot.ask(layout(frame) | {"seed": 0})["actions"], expected.chunk[:rows])


def test_a_client_that_executes_more_than_is_predicted_is_told(port, caplog):
    with client(port) as robot:
        assert len(robot.ask(aloha(FIRST, "cam_low"))["actions"]) == 8
    assert "executes 25" in caplog.text and "horizon to 8" in caplog.text


def test_cameras_go_by_name_and_are_never_guessed():
    cameras = {f"observation.images.{name}": (8, 8) for name in ("top", "left_wrist")}
    spec = RobotSpec(fps=30, cameras=cameras, state_size=1, action_size=1)
    sent = {"cam_high": 1, "cam_left_wrist": 2, "cam_low": 3}
    assert list(CameraMatcher(spec, {"cam_high": "top"}).match(sent, "It").values()) == [1, 2]
    crossed = CameraMatcher(spec, {"top": "left_wrist", "left_wrist": "top"})
    assert list(crossed.match({"top": 1, "left_wrist": 2}, "It").values()) == [2, 1]
    with pytest.raises(RequestError, match=r"lacks .*top.*left_wrist.*cam_high.*cam_low"):
        CameraMatcher(spec, {}).match(sent, "It")
    with pytest.raises(RequestError, match="several"):
        CameraMatcher(spec, {}).match({"Top": 1, "cam_top": 2, "left_wrist": 3}, "It")
    with pytest.raises(SettingsError, match="CLIENT=BUNDLE"):
        CameraMatcher(spec, {"top": "cam_high"})


def test_the_prompt_picks_a_goal():
    several = SimpleNamespace(goals=("Open it", "Close it"), default_goal=None)
    assert goal_named(several, "  close IT\n") == "Close it"
    for prompt in (None, "dance"):
        with pytest.raises(RequestError, match=r"Open it.*Close it"):
            goal_named(several, prompt)
    one = SimpleNamespace(goals=("Push", "halfway"), default_goal="Push")
    assert [goal_named(one, prompt) for prompt in (None, "dance", "Halfway")] == ["Push", "Push", "halfway"]


def test_history_is_per_connection_and_ends_at_a_reset_a_new_prompt_or_a_new_goal(port):
    goal = {IMAGE: FRAMES[-1][IMAGE]}
    story = [
        ({"prompt": "a"}, True),
        ({"prompt": " A", "reset": False}, False),
        ({"reset": np.True_}, True),
        ({}, False),
        ({"prompt": "b"}, True),
        ({"goal": goal}, True),
        ({"goal": goal[IMAGE]}, False),
        ({}, False),
        ({"goal": FRAMES[5]}, True),
    ]
    with client(port) as robot, client(port) as other:
        for fields, new in story:
            assert starts_episode(robot.ask(FIRST | fields)) == new, fields
            other.ask(FIRST | {"reset": True})


def test_a_goal_picture_steers_as_it_does_in_process(controller):
    (expected,), (usual,) = in_process(controller, [FIRST], goal=FRAMES[2]), in_process(controller, [FIRST])
    forks = []
    with serving(controller, ANY_PORT, begin=forks.append) as port, client(port) as robot:
        robot.ask(yam(FIRST, goal=yam(FRAMES[2]), seed=0))
        values = forks[0].decision.values
    assert np.array_equal(values, expected.values) and not np.array_equal(values, usual.values)


def test_a_pause_ends_an_episode(controller):
    with serving(controller, ServerOptions(port=0, pause=0.5)) as port, client(port) as robot:
        assert [starts_episode(robot.ask(FIRST)) for _ in range(2)] == [True, False]
        time.sleep(0.6)
        assert starts_episode(robot.ask(FIRST))


@pytest.mark.parametrize("throw_away", [FRAMES[9], FIRST | {IMAGE: NOISE * 0}])
def test_yams_throw_away_request_leaves_nothing_behind(controller, tmp_path, throw_away):
    begun, recording = [], Controller(controller.bundle, "gated", any_size=True, record=tmp_path)
    with serving(recording, ANY_PORT, begin=begun.append) as port, client(port) as robot:
        assert robot.ask(yam(throw_away))["actions"].shape == (8, 2) and not begun
        for frame, expected in zip(FRAMES[::8], in_process(controller, FRAMES[::8]), strict=True):
            np.testing.assert_array_equal(robot.ask(yam(frame, seed=0))["actions"], expected.actions)
    assert len(begun) == len(list(tmp_path.iterdir())) == 1


def test_a_stock_client_that_takes_the_robot_home_without_a_pause_starts_anew(controller):
    begun, home = [], FIRST | {STATE: np.array([-0.25, 0.5])}
    with serving(controller, ANY_PORT, begin=begun.append) as port, client(port) as robot:
        for frame in (FRAMES[8], FRAMES[13], home):
            first = robot.ask(libero(frame))["actions"][0]
    assert len(begun) == 2 and abs(first - home[STATE]).max() < 0.1


def test_a_blind_server_runs_the_mode_that_begin_sets_and_hides_it(controller):
    def begin(fork):
        fork.mode = "policy"

    (expected,) = in_process(Controller(controller.bundle, "policy"), [FIRST])
    with serving(controller, ANY_PORT, begin=begin, blind=True) as port, client(port) as robot:
        reply = robot.ask(FIRST | {"seed": 0})
    np.testing.assert_array_equal(reply["actions"], expected.actions)
    assert reply.keys() == {"actions", "limited"} and "mode" not in robot.metadata and controller.mode == "gated"


def array(dtype, shape, content):
    return msgpack.packb({IMAGE: {b"__ndarray__": True, b"data": content, b"dtype": dtype, b"shape": shape}})


MALFORMED = [
    (b"\xc1", "not valid msgpack"),
    (pack(FIRST)[:-5], "not valid msgpack"),
    ("hello", "text frame"),
    (msgpack.packb([1]), "Send a map"),
    (b"\x91" * 5000 + b"\x00", "nested"),
    (msgpack.packb({"a": [[0] * 500] * 500}), "separate values"),
    (array("|O", [1], bytes(8)), "dtype"),
    (array("<f3", [1], bytes(3)), "f3"),
    (array("|u1", [32, 32, 3], bytes(8)), "takes 3072 bytes"),
    (array("|u1", [-1], bytes(8)), "shape"),
    (array(None, None, None), "lacks its data"),
    (FIRST | {STATE: np.array([np.nan, 0])}, "NaN"),
    (yam({IMAGE: NOISE, STATE: np.array([np.nan, 0])}), "NaN"),
    (yam({IMAGE: NOISE, STATE: np.full(2, 90.0)}), "far outside"),
    (yam({IMAGE: NOISE[:0], STATE: FIRST[STATE]}), "observation.image"),
    (yam(IN_DEGREES), "observation.state"),
    (FIRST | {STATE: [1, [2]]}, "array of numbers"),
    (FIRST | {STATE: np.zeros(3)}, "shape"),
    (FIRST | {IMAGE: FIRST[IMAGE] / 255}, "uint8"),
    (FIRST | {IMAGE: "picture"}, "not an array"),
    ({STATE: FIRST[STATE]}, "lacks the camera 'observation.image'"),
    ({IMAGE: FIRST[IMAGE]}, "lacks 'observation.state'"),
    (droid(FIRST) | {"observation/wrist_image_left": NOISE}, "exterior_image_1_left', 'wrist_image_left"),
    (FIRST | {"goal": {STATE: FIRST[STATE]}}, "The goal lacks"),
    (FIRST | {"prompt": 7}, "Send text"),
    (FIRST | {"reset": "no"}, "true or false"),
    (FIRST | {"seed": -1}, "from 0"),
    (FIRST | {"steps": 17}, "1 to 16"),
    (yam(FIRST, action_prefix=np.zeros((4, 2))), "--rtc"),
]


def test_a_malformed_request_fails_with_its_cause_and_harms_nobody(controller, port, caplog):
    first, second = in_process(controller, FRAMES[::8])
    with client(port) as bystander:
        np.testing.assert_array_equal(bystander.ask(FIRST | {"seed": 0})["actions"], first.actions)
        for request, cause in MALFORMED:
            with client(port) as robot:
                assert cause in robot.refusal(request)
        np.testing.assert_array_equal(bystander.ask(FRAMES[8])["actions"], second.actions)
    assert caplog.text.count("Refused") == len(MALFORMED) and "Traceback" not in caplog.text


def test_the_servers_own_failure_tells_the_client_no_path(controller, caplog):
    with serving(controller, ANY_PORT, begin=lambda _: Path("/no/such").read_text()) as port, client(port) as robot:
        assert "/no/such" not in robot.refusal(FIRST)
    assert "/no/such" in caplog.text


def test_stalled_clients_hold_up_nobody(controller):
    waits, released = iter([True, False]), threading.Event()
    with (
        serving(controller, ANY_PORT, begin=lambda _: next(waits) and released.wait(20)) as port,
        socket.create_connection(("127.0.0.1", port)),
        client(port) as half_sent,
        client(port) as waiting,
    ):
        half_sent.socket.socket.sendall(b"\x82\xfe\xff\xff")  # the start of a frame of 65,535 bytes
        waiting.socket.send(pack(FIRST))
        time.sleep(0.2)
        with client(port) as robot:
            assert robot.ask(FIRST)["planned"]
        released.set()
        half_sent.socket.socket.shutdown(socket.SHUT_RDWR)


def status(port, **options):
    with pytest.raises(InvalidStatus) as refused, client(port, **options):
        pass
    return refused.value.response.status_code


def test_who_is_let_in(controller, port):
    assert status(port, origin="http://127.0.0.1:1") == 403
    key = {"additional_headers": {"Authorization": "Api-Key k"}}
    with serving(controller, ServerOptions(port=0, api_key="k", max_connections=1, max_request_bytes=9000)) as keyed:
        health = HTTPConnection("127.0.0.1", keyed)
        health.request("GET", "/healthz")
        assert health.getresponse().status == 200 and status(keyed) == 401
        with client(keyed, origin="http://127.0.0.1:1", **key) as robot:
            assert status(keyed, **key) == 503 and not robot.socket.protocol.extensions
            assert robot.ask(FIRST)["planned"]
            with pytest.raises(ConnectionClosed, match="1009"):
                robot.ask(FIRST | {"more": bytes(9000)})


def test_options_that_cannot_be_served_are_refused(controller, port):
    for key in (None, ""):
        with pytest.raises(SettingsError, match="needs an API key"):
            ServerOptions("0.0.0.0", api_key=key)
    with pytest.raises(ForesightError, match=f"Port {port} is in use"), serving(controller, ServerOptions(port=port)):
        pass


@pytest.mark.parametrize(
    ("frame", "fault"), [(FIRST, None), (IN_DEGREES, STATE), (FIRST | {IMAGE: NOISE}, "blank or noise")]
)
def test_check_judges_an_observation_and_sends_no_action(controller, tmp_path, frame, fault):
    with checking(controller, ANY_PORT) as (port, first), client(port) as robot:
        answer, verdict = robot.refusal(yam(frame)), first.result(10)
    assert fault in verdict.faults[0] if fault else not verdict.faults
    assert all(line in answer for line in verdict.lines) and verdict.distances.keys() == {IMAGE, STATE}
    np.savez(tmp_path / "seen.npz", **frame)
    assert check_saved(controller, ANY_PORT, tmp_path / "seen.npz") == verdict
    (tmp_path / "seen.npz").write_text("no archive")
    with pytest.raises(ForesightError, match="savez"):
        check_saved(controller, ANY_PORT, tmp_path / "seen.npz")


@pytest.fixture
def started(reacher):
    """Starts a command that listens, and returns it with its port."""
    processes = []

    def start(command, *options):
        arguments = [SCRIPTS / "foresightil", command, reacher.data / "bundle", "--port", "0", *options]
        processes.append(subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        said = ""
        while not (found := re.search(r"ws://127.0.0.1:(\d+)", said)):
            said += processes[-1].stderr.readline() or pytest.fail(said)
        return processes[-1], int(found[1])

    yield start
    for process in processes:
        process.kill()


def test_serve_takes_its_options_and_finishes_recordings_at_sigterm(started, tmp_path, monkeypatch):
    monkeypatch.setenv("FORESIGHTIL_API_KEY", "k")
    options = "--mode plan --steps 4 --deadline 0 --camera exterior_image_1_left=image --record"
    process, port = started("serve", *options.split(), tmp_path)
    assert status(port) == 401
    with client(port, additional_headers={"Authorization": "Api-Key k"}) as robot:
        reply = robot.ask(droid(FIRST) | {"observation/wrist_image_left": NOISE})
        assert reply["late"] and len(reply["actions"]) == 10 and len(robot.ask(FRAMES[4])["actions"]) == 4
        process.terminate()
        _, log = process.communicate(timeout=20)
    assert process.returncode == 0 and log.startswith("Refused 127.0.0.1") and log.count("\n") == 1
    (steps,) = tmp_path.glob("*/*.jsonl")
    *decided, end = map(json.loads, steps.read_text().splitlines())
    assert [len(each["actions"]) for each in decided] == [4, 4] and end == {"closed": True}


def test_serve_hands_the_search_to_onnx_runtime(started):
    options = "--onnx --device cpu --host 127.0.0.1 --api-key k --mode gated --fraction 1 --hold-fraction"
    _, port = started("serve", *options.split(), "--candidates", "2", "--horizon", "1")
    with client(port, additional_headers={"Authorization": "Api-Key k"}) as robot:
        assert [robot.ask(frame)["planned"] for frame in FRAMES[:3]] == [True] * 3


def test_check_exits_with_the_fault(started):
    process, port = started("check", "--json")
    with client(port) as robot:
        assert "does not fit" in robot.refusal(IN_DEGREES)
    verdict = json.loads(process.communicate(timeout=20)[0])
    assert process.returncode == 1 and not verdict["ok"] and verdict["distances"][STATE] > 1
