import json
import shutil
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, TINY, foresightil, foresightil_json, new_workspace, shell

from foresightil.audit.reproduction import reproduce
from foresightil.audit.subject import find_subject
from foresightil.bundle.markdown import as_text
from foresightil.errors import ForesightError
from foresightil.params_file import assign
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.fingerprint import stage_fingerprints
from foresightil.pipeline.graph import read_graph
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.preflight import check_settings
from foresightil.pipeline.publishing import publish
from foresightil.pipeline.recording import record_source
from foresightil.sim import require_fit, simulator_class, simulator_spec
from foresightil.sim.interface import Start
from foresightil.spec import IMAGE, STATE
from foresightil.workspace import Workspace

ENVIRONMENT = Path(__file__).with_name("own_environment.py")
NAME = "gym:reach:ScriptedReach-v0 says=success"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A workspace whose module this process imports."""
    workspace = new_workspace(tmp_path_factory.mktemp("home"), "threads=1")
    shutil.copy(ENVIRONMENT, workspace.root / "reach.py")
    return workspace


@pytest.fixture
def own(home, monkeypatch):
    monkeypatch.chdir(home.sources)
    yield lambda rest: simulator_class(f"gym:reach:{rest}")
    assert not getattr(sys.modules.get("reach"), "unclosed", [])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Taken all the way by commands given in a subfolder. Tests only read it."""
    root = tmp_path_factory.mktemp("trained") / "my robot"
    foresightil(root.parent, "init", root.name)
    shutil.copy(ENVIRONMENT, root / "reach.py")
    assign(root / "params.yaml", [*TINY, *SMALL, f"simulator={NAME}", "resources.simulators=1"])
    assert "stepping" not in foresightil(root / "data", "record", "--episodes", "14").stdout
    assert foresightil_json(root / "data", "run")["ran"][-1] == "report"
    return root


def walk(world, action=None):
    with closing(world):
        act = world.demonstrator(np.random.default_rng(0)) if action is None else lambda: np.array(action)
        while not world.done:
            world.step(act())
    return world


def test_stock_pusht_is_the_built_in_one():
    name = "gym:gym_pusht/PushT-v0 obs_type=pixels_agent_pos"
    require_fit(name, simulator_spec("pusht"))
    stock, ours = simulator_class(name)(5), simulator_class("pusht")(5)
    for world in (stock, ours):
        for _ in range(8):
            world.step(np.array([256, 300], np.float32))
    for key, value in ours.observe().items():
        np.testing.assert_allclose(stock.observe()[key], value, atol=1e-3)
    assert stock.max_steps == 300 and stock.picture(64).shape == (64, 64, 3)


@pytest.mark.parametrize(
    ("sees", "keys"),
    [
        ("env", [IMAGE, STATE]),
        ("nested", ["observation.images.top", "observation.images.wrist", STATE]),
        ("lerobot", ["observation.images.top", STATE]),
        ("state", [STATE]),
        ("pixels", [IMAGE]),
    ],
)
def test_observations_follow_the_spaces_and_outlast_a_step(own, sees, keys):
    with closing(own(f"Reach-v0 sees={sees}")(2**64 - 1)) as world:
        spec, before = simulator_spec(f"gym:reach:Reach-v0 sees={sees}"), world.observe()
        world.step(np.array([5.0, 5.0]))
        assert before.keys() == {*keys, STATE} and list(spec.shapes) == keys
        assert (spec.fps, spec.action_size) == (10, 2)
        assert all((spec.check(world.observe())[key] != before[key]).any() for key in keys)


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("Reach-v0 sees=float", "float32 of shape .* Scale it to 0..255"),
        ("Reach-v0 sees=channels_first", "channels come first"),
        ("Reach-v0 sees=unknown", r"\['joints'\] is known. Call the state agent_pos"),
        ("Reach-v0 sees=cell", "the state is a Box"),
        ("Reach-v0 fault=float", "'pixels' is float64 .* observation_space declares"),
        ("Reach-v0 fault=discrete", "Discrete.* continuous"),
        ("Reach-v0 fault=rate", "render_fps"),
        ("Reach-v0 fault=unseeded", "self.np_random"),
        ("Reach-v0 fault=nan", "NaN"),
        ("Reach-v0 fault=step", r"in step.\n  ZeroDivisionError: the physics broke\n  at .*reach.py, line \d+"),
        ("Reach-v0 sees=nothing", r"KeyError: 'nothing'\n  at .*reach.py"),
        ("Reach-v0 tasks=left", "a list of names"),
        ("Reach-v0 colour=red", "unexpected keyword argument 'colour'"),
        ("Reach-v0 sees", "KEY=VALUE"),
        ("Raech-v0", "Did you mean: `Reach`"),
        ("Endless-v0", "max_episode_steps=N"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_mistake_is_named_with_its_remedy(own, rest, words):
    with pytest.raises(ForesightError, match=words):
        walk(own(rest)(0), [0, 0])


def test_a_module_that_is_absent_or_broken_is_named(own, home):
    (home.root / "broken.py").write_text("import gymnasium\nimport no_such_library\n")
    with pytest.raises(ForesightError, match=r"no_such_library'\n  at .*broken.py, line 2"):
        simulator_class("gym:broken:Reach-v0")
    with pytest.raises(ForesightError, match=r"its module, which is .*json"):
        simulator_class("gym:json:Absent-v0")
    with pytest.raises(ForesightError, match=r"Put absent.py there"):
        run_pipeline(home, assignments=["simulator=gym:absent:Reach-v0"])
    assert Workspace(home.root).settings.simulator is None


def test_only_the_info_tells_success_and_the_score_is_its_own_or_success(own, capfd):
    for says in ("is_success", "success"):
        figures = walk(own(f"ScriptedReach-v0 says={says}")(0)).figures()
        assert figures["score"] == figures["success"] == 1 and figures["return"] < -1 < figures["max_reward"]
    assert "counts as failed" not in capfd.readouterr().err
    terminated = walk(own("ScriptedReach-v0 says=score")(0))
    assert terminated.steps < 24 and not terminated.succeeded and 0.98 < terminated.figures()["score"] < 1
    printed = capfd.readouterr()
    assert "counts as failed" in printed.err and not printed.out
    idle = walk(own("Endless-v0 max_episode_steps=7")(0), [0, 0])
    assert idle.steps == 7 and idle.figures()["score"] == 0


@pytest.mark.parametrize(
    ("rest", "brightest"),
    [("render_mode=rgb_array", 200), ("render_mode=rgb_array fault=render", 255), ("", 255), ("sees=state", 255)],
)
def test_there_is_a_picture_whether_or_not_it_can_render(own, rest, brightest):
    with closing(own(f"Reach-v0 {rest}")(0)) as world:
        picture = world.picture(128)
    assert picture.shape == (128, 128, 3) and picture.max() == pytest.approx(brightest, abs=20)


def test_a_task_and_a_goal_picture_come_from_the_environment(own):
    simulator = own("GoalReach-v0 tasks=[left,right]")
    assert simulator.tasks == ("left", "right")
    for task, x in (("left", -0.5), ("right", 0.5)):
        world = simulator.begin(Start(0, task))
        start, goal = world.observe()[IMAGE], world.goal()
        end = walk(world).observe()
        assert end[STATE][0] == pytest.approx(x, abs=0.06) and list(goal) == [IMAGE]
        assert (goal[IMAGE] != end[IMAGE]).mean() < (goal[IMAGE] != start).mean() / 2


def test_a_recording_is_of_one_task_and_may_hold_no_state(own, tmp_path):
    name = "gym:reach:ScriptedReach-v0 sees=pixels tasks=[left,right]"
    workspace = new_workspace(tmp_path / "other", "threads=1", f"simulator={name}")
    with pytest.raises(ForesightError, match="Choose with --task"):
        record_source(workspace, 2, "expert")
    added = record_source(workspace, 2, "expert", ["left"])
    assert added.record.task == "left" and added.robot.unnamed == simulator_spec(name)


def test_tasks_that_the_environment_lacks_are_refused_before_any_stage(own, tmp_path):
    name = "gym:reach:ScriptedReach-v0 sees=pixels tasks=[left,right]"
    workspace = new_workspace(tmp_path / "other", "threads=1", f"simulator={name}")
    source = record_source(workspace, 2, "expert", ["left"]).path
    add_source(workspace, source, {}, task="up")
    with pytest.raises(ForesightError, match=r"none of the demonstrations' tasks \['up'\].*--task"):
        run_pipeline(workspace, "convert", engine=lambda run: pytest.fail("a stage was about to run"))
    check_settings(workspace.settings, tasks={"up", "right"})


def test_without_a_demonstrator_record_says_to_use_add(own, tmp_path):
    workspace = new_workspace(tmp_path / "other", "threads=1", "simulator=gym:reach:Reach-v0")
    with pytest.raises(ForesightError, match=r"no scripted demonstrator. Use `foresightil add`"):
        record_source(workspace, 2, "expert")
    assert not list(workspace.data.glob("raw/*"))


@pytest.mark.parametrize(
    ("edited", "counts"),
    [("envs/arm.py", True), ("envs/arm.xml", True), ("physics.py", True), ("gravity.py", True), ("plot.py", False)],
)
def test_only_the_stages_that_run_an_environment_depend_on_its_code(tmp_path, edited, counts):
    workspace = new_workspace(tmp_path, "simulator=gym:envs.arm:Arm-v0")
    (tmp_path / "envs").mkdir()
    files = {"envs/arm.py": "register('Arm-v0', 'physics:Arm')", "physics.py": "import numpy, gravity, physics"}
    for name in ("envs/arm.py", "envs/arm.xml", "physics.py", "gravity.py", "plot.py"):
        (tmp_path / name).write_text(files.get(name, ""))
    before = stage_fingerprints(workspace, read_graph(workspace))
    (tmp_path / edited).write_text(files.get(edited, "") + "\n# edited")
    changed = [stage for stage, now in stage_fingerprints(workspace, before).items() if now != before[stage]]
    assert changed == ["rollouts", "calibrate", "evaluate", "report"] * counts


def test_a_run_ends_with_figures_and_a_video_which_evaluate_repeats(trained):
    report = trained / "data/reports/evaluation"
    assert foresightil_json(trained / "data/reports", "evaluate") == json.loads((report / "metrics.json").read_text())
    assert (report / "rollout.mp4").stat().st_size


def test_status_sees_an_edit_without_importing_and_plain_dvc_runs_it(trained, tmp_path):
    root = shutil.copytree(trained, tmp_path / "copy", ignore=shutil.ignore_patterns("imports.log"))
    assert foresightil_json(root / "data", "status")["stale"] == []
    (root / "reach.py").write_text(ENVIRONMENT.read_text().replace("NEAR = 0.06", "NEAR = 3"))
    why = foresightil_json(root / "data", "status")["why"]
    edited = [stage for stage in why if why[stage] == ["its code changed"]]
    assert edited == ["rollouts", "calibrate", "evaluate", "report"]
    assert not {"policy", "value"} & set(why) and not (root / "imports.log").exists()
    shell(root / "data", "dvc", "repro", "--single-item", "../dvc.yaml:scan", "../dvc.yaml:evaluate")
    assert json.loads((root / "data/reports/evaluation/metrics.json").read_text())["plan"]["success"] == 1


def test_evaluate_does_not_guess_between_the_bundles_simulator_and_the_workspaces(trained, tmp_path):
    other = new_workspace(tmp_path / "other", recipe="pusht").root
    refusal = " ".join(foresightil(other, "evaluate", trained / "data/bundle", fails=True).stderr.split())
    assert f"made with {NAME!r}, and this workspace has 'pusht'. Choose with --simulator" in refusal


def test_a_bundle_never_has_a_module_imported(trained, tmp_path):
    other, bundle = new_workspace(tmp_path / "other").root, trained / "data/bundle"
    shutil.copy(ENVIRONMENT, other / "reach.py")
    assert "name it yourself with --simulator" in foresightil(other, "evaluate", bundle, fails=True).stderr
    made = reproduce(find_subject(str(bundle)), tmp_path / "again")
    assert NAME in made.missing[0] and not made.differences
    shutil.copy(ENVIRONMENT, made.workspace / "reach.py")
    assert "name your own simulator" in foresightil(made.workspace, "run", fails=True).stderr
    assert not list(tmp_path.glob("*/imports.log"))
    assign(made.workspace / "params.yaml", [f"simulator={NAME}"])
    made = reproduce(find_subject(str(bundle)), tmp_path / "again")
    assert not made.missing and not made.differences


def test_the_name_stays_text_in_the_card(trained, tmp_path, hub):
    publish(Workspace(shutil.copytree(trained, tmp_path / "copy")), "someone/reach")
    card = hub.files("models/someone/reach")["README.md"].decode()
    assert f"In the simulator <code>{as_text(NAME)}</code>" in card and NAME not in card
