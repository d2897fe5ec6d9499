import numpy as np
import pytest
from helpers import catalog_rows, foresightil, foresightil_json, reached

from foresightil import Controller
from foresightil.audit.reproduction import reproduce
from foresightil.audit.subject import find_subject
from foresightil.errors import ForesightError
from foresightil.pipeline.goals import add_goal
from foresightil.pipeline.stage import run_stage
from foresightil.spec import IMAGE, STATE
from foresightil.workspace import Workspace

NAME = "half way: ${x} #1"


def frame(seed, number):
    (episode,) = reached([seed])
    return {IMAGE: episode["img"][number], STATE: episode["state"][number]}


def values(controller, **aim):
    controller.reset(seed=0, **aim)
    return controller.decide(frame(77, 0)).values


def test_a_named_frame_becomes_a_goal_and_only_the_bundle_is_made_again(reacher_copy, tmp_path):
    root = reacher_copy.root
    foresightil(root, "goal", "add", NAME, "demos:3:4")
    episode = next(row.id for row in catalog_rows(reacher_copy) if row.place == "demos:3")
    assert foresightil_json(root, "goal", "list") == {NAME: f"{episode}:4"}
    assert foresightil_json(root, "run", "bundle")["ran"] == ["bundle"]
    controller = Controller.from_pretrained(root / "data/bundle", "plan")
    assert (controller.goals, controller.default_goal) == (("default", NAME), "default")
    named, shown, usual = values(controller, task=NAME), values(controller, goal=frame(3, 4)), values(controller)
    assert abs(named - shown).max() < 0.2 * abs(named - usual).max()
    reproduce(find_subject(str(root / "data/bundle")), tmp_path / "again")
    assert Workspace(tmp_path / "again").settings.named_goals == {NAME: f"{episode}:4"}
    foresightil(root, "goal", "remove", NAME)
    assert Workspace(root).settings.named_goals == {}


def test_a_goal_picture_needs_no_state(reacher):
    controller = Controller.from_pretrained(reacher.data / "bundle", "plan")
    one, other = (values(controller, goal={IMAGE: frame(seed, 0)[IMAGE]}) for seed in (1, 2))
    assert not np.allclose(one, other)


@pytest.mark.parametrize(
    ("name", "place", "message"),
    [
        ("a", "demos:3:14", "frames 0 to 13"),
        ("a", "demos:99:0", "no episode"),
        ("a", "demos", "EPISODE:FRAME"),
        ("Default ", "demos:3:-1", "already"),
        (" ", "demos:3:0", "name"),
    ],
)
def test_a_wrong_goal_changes_nothing(reacher_copy, name, place, message):
    before = reacher_copy.params.read_bytes()
    with pytest.raises(ForesightError, match=message):
        add_goal(reacher_copy, name, place)
    assert reacher_copy.params.read_bytes() == before


def test_a_goal_whose_episode_is_gone_is_named(reacher_copy):
    params = reacher_copy.params
    params.write_text(params.read_text().replace("named_goals: {}", "named_goals: {gone: 'abc123:0'}"))
    with pytest.raises(ForesightError, match=r"'gone'.*goal remove"):
        run_stage(reacher_copy, "bundle")
