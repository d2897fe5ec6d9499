import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
import zarr
from helpers import catalog_rows, new_workspace, reaching, run_in_process, write_zarr

from foresightil import Controller
from foresightil.errors import ForesightError, SourceError
from foresightil.models.limits import ActionLimits
from foresightil.params_file import assign
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.recording import record_source
from foresightil.sim import simulator_class, simulator_spec
from foresightil.sim.blockpush.simulator import BlockPush
from foresightil.spec import IMAGE, STATE
from foresightil.workspace import Workspace

SPEC = simulator_spec("blockpush")


def demonstrate(seed, sloppy=False, meddle=lambda world: None):
    """The world at the end, and at each step the action and where the pusher and the cubes were."""
    world, actions, places = BlockPush(seed), [], []
    act = world.demonstrator(np.random.default_rng([seed, 1]), sloppy)
    while not world.done:
        meddle(world)
        places.append([world.board.pusher, *world.board.cubes])
        actions.append(act())
        world.step(actions[-1])
    return world, np.array(actions), np.array(places)


@pytest.fixture(scope="module")
def shown():
    return [demonstrate(seed) for seed in range(60)]


def test_starts_are_the_originals():
    boards = [BlockPush(seed).board for seed in range(200)]
    cubes, zones = np.array([board.cubes for board in boards]), np.array([board.zones for board in boards])
    assert {board.pusher for board in boards} == {0.3 - 0.4j}
    corners = [cubes.real.min(), cubes.real.max(), cubes.imag.min(), cubes.imag.max()]
    assert corners == pytest.approx([0.3, 0.5, -0.35, -0.05], abs=0.005)
    assert abs(np.diff(cubes.real)).min() > 0.1
    assert abs(np.sort(zones) - [0.28 + 0.2j, 0.52 + 0.2j]).max() < 0.01
    assert 0.4 < np.mean(zones[:, 0].real < 0.4) < 0.6


@pytest.mark.parametrize(
    ("zones", "offsets", "score"),
    [
        ((0, 1), (0.049, -0.049j), 1),
        ((1, 0), (0, 0), 1),
        ((0, 1), (0, 0.036 + 0.036j), 0.5),
        ((0, 0), (0.03, -0.03), 0.5),
        ((0, 1), (0.06j, 0.06j), 0),
    ],
)
def test_success_is_each_cube_within_5_cm_of_a_different_zone(zones, offsets, score):
    world = BlockPush(0)
    for cube, (zone, offset) in enumerate(zip(zones, offsets, strict=True)):
        world.board.put(cube, world.board.zones[zone] + offset)
    world.step(np.zeros(2))
    assert world.figures() == {"score": score, "success": score == 1} and world.done == (score == 1)


def test_a_move_is_at_most_3_cm_and_stays_in_the_workspace():
    world = BlockPush(0)
    for action in ([1, -0.01], [0, 0], [0, 0]):
        world.step(np.array(action))
    assert world.observe()[STATE] == pytest.approx([0.33, -0.41], abs=1e-4)
    while not world.done:
        world.step(np.array([-0.03, -0.03]))
    assert world.observe()[STATE] == pytest.approx([0.15, -0.5]) and world.steps == 350
    with pytest.raises(ForesightError, match="finite move"):
        world.step(np.array([0, np.nan]))


def test_demonstrations_succeed_in_all_four_ways_at_varied_pace(shown):
    ways = Counter()
    for world, _, places in shown:
        first = (abs(places[:, 1:] - places[0, 1:]) > 0.1).argmax(0).argmin()
        ways[first, abs(world.board.cubes[0] - world.board.zones[0]) < 0.05] += world.succeeded
    assert ways.total() >= 58 and len(ways) == 4 and min(ways.values()) >= 8
    quick, slow = np.percentile([world.steps for world, *_ in shown], [10, 90])
    assert 85 < quick < 115 and 150 < slow < 201


def test_sloppy_demonstrations_often_fail():
    assert 2 <= sum(demonstrate(seed, sloppy=True)[0].succeeded for seed in range(16)) <= 12


def test_a_cube_that_slips_off_the_pusher_is_fetched():
    slipped = set()

    def slip(world):
        for number, cube in enumerate(world.board.cubes):
            if cube.imag > 0 and number not in slipped:
                slipped.add(number)
                world.board.put(number, cube + 0.06 - 0.06j)

    assert demonstrate(0, meddle=slip)[0].succeeded and len(slipped) == 2


def test_an_episode_is_the_same_whatever_runs_beside_it(shown):
    alone, actions, _ = shown[1]
    seen, (world, *others) = SPEC.check(alone.observe()), [BlockPush(seed) for seed in range(1, 11)]
    for action in actions:
        for each in (*others, world):
            each.step(action)
        if world.steps % 40 == 0:
            world.observe(), others[0].picture(200), simulator_class("rig")(0).observe()
    np.testing.assert_array_equal(world.board.data.qpos, alone.board.data.qpos)
    np.testing.assert_array_equal(world.observe()[IMAGE], seen[IMAGE])


def test_the_camera_shows_a_cube_wherever_it_starts_or_succeeds():
    world = BlockPush(0)
    world.board.put(0, 5)
    empty = world.observe()[IMAGE]
    for place in (0.3 - 0.35j, 0.5 - 0.35j, 0.23 + 0.2j, 0.57 + 0.2j, 0.28 + 0.25j):
        world.board.put(0, place)
        changed = (world.observe()[IMAGE] != empty).any(-1)
        assert changed[1:-1, 1:-1].sum() == changed.sum() > 45


def test_action_limits_take_moves_for_what_they_are_and_leave_an_unseen_demonstration_alone(shown):
    (_, unseen, _), *others = shown
    pusher = np.concatenate([places[:, 0] for *_, places in others])
    states = torch.tensor(np.c_[pusher.real, pusher.imag], dtype=torch.float32)
    continues = torch.cat([torch.arange(world.steps) < world.steps - 1 for world, *_ in others])
    limits, wanted = ActionLimits(2, 2), torch.from_numpy(unseen)
    limits.fit(states, torch.from_numpy(np.concatenate([actions for _, actions, _ in others])), continues)
    assert not limits.targets.any() and not limits.out_of_reach(states).any()
    assert not limits.is_off(wanted[:4], states[500])
    assert torch.equal(limits.slowed(limits.in_range(wanted), limits.pose(states[0]), first=True), wanted)


def test_a_recording_holds_moves_and_no_more_than_a_controller_sees(tmp_path):
    added = record_source(new_workspace(tmp_path / "workspace", "threads=1", recipe="blockpush"), 2, "expert")
    assert added.record.scripted and added.robot.unnamed == SPEC
    assert [episode.findings for episode in added.episodes] == [[], []]
    rows = zarr.open_group(added.path)["data"]
    assert sorted(rows) == ["action", "image", "state"]
    assert rows["state"][60] - rows["state"][0] == pytest.approx(rows["action"][:60].sum(0), abs=0.005)


def test_without_mujoco_the_error_names_the_extra():
    code = "import sys; sys.modules['mujoco'] = None; import foresightil.sim.blockpush"
    assert (
        "uv pip install '.[blockpush]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    )


def test_moves_are_never_resampled(tmp_path):
    workspace = new_workspace(tmp_path / "workspace", recipe="blockpush")
    moves = [each | {"action": each["action"] - each["state"]} for each in map(reaching, range(3))]
    slow = write_zarr(tmp_path / "slow.zarr", moves)
    with pytest.raises(SourceError, match="at 5 Hz, and would be resampled to 10 Hz"):
        add_source(workspace, slow, {"fps": 5})
    assert not catalog_rows(workspace)


def test_the_recipe_goes_from_recording_to_a_controller(tmp_path):
    workspace = new_workspace(tmp_path, "threads=1", "dataset.held_out=0.5", "rollouts.episodes=0", recipe="blockpush")
    record_source(workspace, 12, "expert")
    assign(workspace.params, ["simulator=null"])
    run_in_process(Workspace(tmp_path))
    controller = Controller.from_pretrained(workspace.data / "bundle", "plan")
    assert controller.bundle.encoder.layout.visual == 4 * workspace.settings.encoder.keypoints
    moves = controller.decide(BlockPush(0).observe()).actions
    assert moves.shape == (2, 2) and 0 < abs(moves).max() <= 0.03
    with pytest.raises(ForesightError, match="a goal needs"):
        controller.reset(goal={IMAGE: BlockPush(1).observe()[IMAGE]})
