"""The arms' recipes, from a recording to a client that closes the loop; and the wiring check on three cameras."""

import numpy as np
import pytest
from helpers import new_workspace, run_in_process
from PIL import Image, ImageOps
from readers.test_droid import write as write_droid
from serving_client import Client
from websockets.sync.client import connect

from foresightil import Controller
from foresightil.errors import ObservationError
from foresightil.params_file import recipe_settings
from foresightil.pipeline.intake import add_source
from foresightil.serving.server import ServerOptions, serving
from foresightil.sim import simulator_class
from foresightil.sim.recording import write_recording
from foresightil.spec import STATE, RobotSpec

LEFT, RIGHT, TOP = CAMERAS = [f"observation.images.{name}" for name in ("left_wrist", "right_wrist", "top")]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    root = tmp_path_factory.mktemp("yam")
    workspace = new_workspace(root, "threads=1", "dataset.held_out=0", "features.every=0.5", recipe="yam")
    add_source(workspace, write_recording(root / "demos", "rig", 6, seed=0, sloppy=False, workers=1)[0], {})
    run_in_process(workspace)
    return Controller.from_pretrained(workspace.data / "bundle").bundle


@pytest.fixture(scope="module")
def seen():
    return simulator_class("rig")(123).observe()


def padded(image):
    return np.asarray(ImageOps.pad(Image.fromarray(image), (224, 224), Image.Resampling.BILINEAR))


def test_a_yam_client_closes_the_loop_as_the_controller_does(bundle):
    here, there, controller = simulator_class("rig")(5), simulator_class("rig")(5), Controller(bundle, "gated")
    controller.reset(seed=5)

    def request(observation, **more):
        images = {key.rpartition(".")[2]: padded(observation[key]) for key in CAMERAS}
        return {"images": images, "state": observation[STATE], "prompt": "put them in the pot", **more}

    with (
        serving(Controller(bundle, "gated", any_size=True), ServerOptions(port=0, pause=60)) as port,
        connect(f"ws://127.0.0.1:{port}", proxy=None) as socket,
    ):
        client = Client(socket)
        client.ask(request(there.observe()))
        for _ in range(3):
            ours, theirs = controller.decide(here.observe()), client.ask(request(there.observe(), seed=5))
            assert (theirs["actions"].shape, ours.chunk.shape) == ((15, 14), (20, 14))
            assert np.allclose(ours.actions, theirs["actions"], atol=0.01)
            for action in ours.actions:
                here.step(action), there.step(action)


@pytest.mark.parametrize(
    ("miswire", "message"),
    [
        (lambda seen: {LEFT: seen[RIGHT], RIGHT: seen[LEFT]}, "left_wrist shows what .*right_wrist showed"),
        (lambda seen: {TOP: seen[LEFT] // 2, LEFT: seen[TOP] // 2}, "top shows what .*left_wrist showed"),
        (lambda seen: {TOP: seen[TOP][..., ::-1]}, "top has red and blue swapped"),
        (lambda seen: {TOP: seen[TOP][::-1, ::-1]}, "top is upside down"),
        (lambda seen: {STATE: np.degrees(seen[STATE])}, "degrees where training had radians"),
    ],
)
def test_a_wiring_mistake_is_refused_before_the_first_action(bundle, seen, miswire, message):
    controller, wrong = Controller(bundle), seen | miswire(seen)
    assert controller.check(wrong).faults and not controller.check(seen).faults
    for _ in range(2):
        controller.reset()
        with pytest.raises(ObservationError, match=message):
            controller.select_action(wrong)
        assert controller.decision is None
        controller.select_action(seen)


def test_the_wiring_check_can_be_turned_off(bundle, seen):
    assert Controller(bundle, check_wiring=False).decide(seen | {LEFT: seen[RIGHT], RIGHT: seen[LEFT]}).actions.any()


@pytest.mark.parametrize(
    ("change", "unfamiliar"),
    [
        (lambda image: image * [0.5, 0.7, 1.0], False),
        (lambda image: image * [1.0, 0.7, 0.5], False),
        (lambda image: np.where(np.arange(128)[:, None] < 30, [200, 0, 200], image), None),
        (lambda image: np.random.default_rng(0).integers(0, 256, image.shape), True),
    ],
)
def test_another_light_or_scene_is_no_mistake(bundle, seen, change, unfamiliar):
    checkup = Controller(bundle).check(seen | {key: change(seen[key]).astype(np.uint8) for key in CAMERAS})
    assert not checkup.faults and unfamiliar in (None, bool(checkup.notes))


def test_resized_and_padded_frames_give_the_latent_that_training_saw(bundle, seen):
    def latent(change):
        controller = Controller(bundle, any_size=True)
        controller.decide(seen | {key: change(seen[key]) for key in CAMERAS})
        return controller._session.history[0].numpy()

    def resized(width, height):
        return lambda image: np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))

    plain, shifted = latent(np.copy), latent(lambda image: np.roll(image, 1, axis=1))
    for change in (padded, resized(256, 192)):
        assert abs(latent(change) - plain).max() < 0.2 * abs(shifted - plain).max()
    with pytest.raises(ObservationError, match="cropped or stretched"):
        latent(resized(224, 224))


def test_the_franka_recipe_takes_droid_recordings_as_its_client_sends_them(tmp_path):
    workspace = new_workspace(tmp_path / "franka", recipe="franka")
    robot = add_source(workspace, write_droid(tmp_path / "droid"), {}).robot
    assert list(robot.cameras) == [f"observation.images.{name}_left" for name in ("exterior_image_1", "wrist_image")]
    assert (robot.fps, robot.state_size, robot.action_size) == (15, 8, 8)


@pytest.mark.parametrize(("recipe", "steps"), [("so101", (30, 15, 15)), ("franka", (10, 8, 8)), ("yam", (20, 15, 15))])
def test_a_recipes_chunks_are_its_clients_and_a_stride_ends_on_an_encoded_frame(recipe, steps):
    settings = recipe_settings(recipe)
    count, timing = RobotSpec(fps=settings.dataset.fps, cameras={}, state_size=1, action_size=1).steps, settings.timing
    assert tuple(map(count, (timing.chunk, timing.execute, timing.stride))) == steps
    assert steps[2] % count(settings.features.every) == 0
