"""Aiming at the exact goal, and learning from success flags, on problems whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import foresightil, foresightil_json, reaching
from test_learning import DEVICE, POLICY, trainer, trajectories  # noqa: F401

from foresightil import Controller
from foresightil.evaluation.closed_loop import ClosedLoop, run_episodes
from foresightil.files import read_json
from foresightil.models.base import Layout
from foresightil.models.encoder import Encoder, EncoderConfig
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source
from foresightil.settings import OutcomeSettings, RolloutSettings
from foresightil.spec import IMAGE, STATE, RobotSpec
from foresightil.store.catalog import build_catalog
from foresightil.store.latents import LatentFile
from foresightil.store.source_list import SourceList
from foresightil.training.outcome import train_outcome
from foresightil.training.policy import train_policy
from foresightil.training.rollouts import held_out, roll_out

# ruff: noqa: F811
OUTCOME = OutcomeSettings(steps=200, width=32, discount=0.7)


def walk(seed, end):
    """Straight from anywhere to `end`, with moves for actions."""
    path = np.linspace(np.random.default_rng(seed).uniform(-1, 1, 2), end, 20)
    return {"state": path, "action": np.diff(path, axis=0, append=path[-1:])}


def flagged(recorded, flags):
    data = trajectories(recorded)
    data.episodes = [use.model_copy(update={"succeeded": flag}) for use, flag in zip(data.episodes, flags, strict=True)]
    return data


def barely_trained(trainer, data):
    return train_policy(trainer, data, POLICY.model_copy(update={"steps": 2, "distill_steps": 2}), False)[0]


def test_the_steady_latent_leads_with_what_rests_and_not_with_what_varies_most():
    layout = Layout(visual=8, state=0, action=1, context=1, chunk=1, execute=1, stride=1)
    spec = RobotSpec(fps=10, cameras={}, state_size=1, action_size=1)
    encoder = Encoder(EncoderConfig(spec=spec, layout=layout, backbone=None, keypoints=4, width=4))
    torch.manual_seed(0)
    mixing, (thing, moved) = torch.randn(7, 8), torch.randn(2, 4000, 4)  # one direction stays empty
    later = torch.where(torch.rand(4000, 1) < 0.4, thing, moved)
    now, then = (torch.cat([each, 5 * torch.randn(4000, 3)], dim=1) @ mixing for each in (thing, later))
    encoder.fit_steady_scale(now + 1e-4 * torch.randn_like(now), then)
    latents = (now - encoder.visual_mean) @ encoder.visual_scale
    explained = thing @ torch.linalg.lstsq(thing, latents).solution
    assert explained.var(0).sum() > 0.95 * latents.var(0).sum()

    earlier = encoder.visual_scale.clone()
    encoder.visual_scale.copy_(-earlier.roll(1, 1))  # as a warm start may find it again
    encoder.keep_axes(now, earlier)
    assert torch.allclose((now - encoder.visual_mean) @ encoder.visual_scale, latents, atol=0.05)


def test_a_policy_that_aims_goes_on_to_the_middle_of_where_its_demonstrators_stopped(trainer):
    def stopping_short(seed):
        start = np.exp(2j * np.pi * seed / 60)
        path = start * np.linspace(1, np.random.default_rng(seed).uniform(0.2, 0.4), 12)
        path = np.stack([path.real, path.imag], axis=1)
        return {"state": path, "action": 15 * np.diff(path, axis=0, append=path[-1:])}

    def miss(aim):
        settings = POLICY.model_copy(update={"aim": aim, "flow_steps": 4, "history_noise": 3.0})
        policy, _ = train_policy(trainer, data, settings, False)
        places = data.latent(data.first.unique())
        for _ in range(25):
            noise = torch.zeros(len(places), policy.noise_size, device=DEVICE)
            chunk = policy(places[:, None].expand(-1, 2, -1, -1), policy.goals.expand_as(places), noise)
            places = places + chunk[:, :1] / 15
        return float(places.norm(dim=-1).mean())

    data = trajectories([*map(stopping_short, range(60))])
    assert miss(0.2) < 0.5 * miss(0.0)


def test_it_learns_where_episodes_succeed_and_how_soon(trainer):
    flags = [number % 3 > 0 for number in range(90)]
    data = flagged([walk(n, (0.8, 0.8) if flag else (-0.8, 0.8)) for n, flag in enumerate(flags)], flags)
    policy = barely_trained(trainer, data)
    learned = train_outcome(trainer, data, policy, OUTCOME, goal_per_episode=False)
    assert (learned.metrics["successes"], learned.metrics["failures"], learned.metrics["held_out_auroc"]) == (60, 30, 1)
    assert not set(learned.parts[0].train) & {each.id for each in data.episodes if each.split == "held_out"}
    places = torch.tensor([[[0.8, 0.8]], [[0.5, 0.5]], [[-0.8, 0.8]]], device=DEVICE)
    done, on_the_way, failed = learned.model(places, policy.goals.expand_as(places))
    assert done > on_the_way + 0.2 > failed + 0.3


@pytest.mark.parametrize(("failing", "checked"), [(range(0, 80, 2), True), (range(6), False)])
def test_flags_that_are_few_or_tell_nothing_are_not_used(trainer, failing, checked):
    ends = np.random.default_rng(0).uniform(-1, 1, (80, 2))
    data = flagged([*map(walk, range(80), ends, strict=True)], [number not in failing for number in range(80)])
    learned = train_outcome(trainer, data, barely_trained(trainer, data), OUTCOME, goal_per_episode=False)
    assert (learned.model, "held_out_auroc" in learned.metrics) == (None, checked)


def test_rollouts_are_flagged_once_any_succeeds(pusht):
    decider = Controller.from_pretrained(pusht / "data/bundle", "policy").decider

    class EveryOtherSucceeds(ClosedLoop):
        def run(self, decider, starts, *_):
            rollouts = run_episodes(decider, "pusht", starts, keep_latents=True)
            return [replace(each, figures={"success": number % 2}) for number, each in enumerate(rollouts)]

    episodes = roll_out(EveryOtherSucceeds("pusht", None, 1), decider, "practice", RolloutSettings(episodes=2), 0)
    assert [episode.use.succeeded for episode in episodes] == [False, True]


@pytest.mark.parametrize("tasks", [1, 2, 4, 8])
def test_every_task_has_rollouts_both_held_out_and_not(tasks):
    for task in range(tasks):
        assert sum(held_out(number, tasks) for number in range(task, 16 * tasks, tasks)) == 2


def test_marked_trials_reach_the_planner_and_the_audit(reacher_copy, tmp_path):
    before = Controller.from_pretrained(
        reacher_copy.data / "bundle", "plan", record=tmp_path / "trials", check_wiring=False
    )
    assert before.bundle.lookahead.outcome is None
    for number in range(50):
        episode = reaching(0, (0.5 if number % 2 else -0.2, 0.5 - number / 500), 14, {"img": (32, 32)})
        before.reset(number)
        for image, state in zip(episode["img"], episode["state"], strict=True):
            before.select_action({IMAGE: image, STATE: state})
        before.finish(success=bool(number % 2))
    add_source(reacher_copy, tmp_path / "trials", {})
    run_pipeline(reacher_copy, "bundle", ["outcome.steps=150"])

    assert Controller.from_pretrained(reacher_copy.data / "bundle").bundle.lookahead.outcome
    trials = {row.id: row for row in build_catalog(SourceList(reacher_copy)).rows if row.source == "trials"}
    for episode in foresightil_json(reacher_copy.root, "audit")["episodes"]:
        trial = trials.get(episode["id"])
        assert ("outcome" in episode["used_by"]) == bool(trial and trial.split == "train")


def test_practice_keeps_each_ending_and_counts_its_steps(pusht_copy):
    foresightil(pusht_copy, "run", "outcome", "--set", "practice.episodes=3")
    episodes = [*LatentFile(pusht_copy / "data/rollouts"), *LatentFile(pusht_copy / "data/practice")]
    assert len({episode.use.id for episode in episodes}) == 7
    # This policy is barely trained, and failures alone do not show that a simulator reports success.
    assert all((each.observed[-1], each.use.frames, each.use.succeeded) == (True, 301, None) for each in episodes)
    steps = read_json(pusht_copy / "data/models/outcome/metrics.json")["simulator_steps"]
    assert steps == sum(len(episode.actions) - 1 for episode in episodes)
