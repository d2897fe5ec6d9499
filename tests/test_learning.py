"""Each model learns what it should, on problems whose answer is known."""

import numpy as np
import pytest
import timm
import torch
from helpers import reaching

from foresightil.errors import TrainingError
from foresightil.models import device as devices
from foresightil.models.base import Layout
from foresightil.models.contacts import Contacts
from foresightil.models.encoder import Encoder, EncoderConfig
from foresightil.settings import (
    BackboneSettings,
    PolicySettings,
    Training,
    UncertaintySettings,
    ValueSettings,
    WorldModelSettings,
)
from foresightil.spec import RobotSpec
from foresightil.store.catalog import EpisodeUse
from foresightil.store.latents import LatentEpisode
from foresightil.training.features import load_backbone, shifted
from foresightil.training.loop import Trainer
from foresightil.training.policy import train_policy
from foresightil.training.splits import splits
from foresightil.training.trajectories import Trajectories
from foresightil.training.uncertainty import train_uncertainty
from foresightil.training.value import check_values, train_value
from foresightil.training.view_table import Room
from foresightil.training.world_model import check_world_models, train_world_model

DEVICE = devices.pick_device()
POLICY = PolicySettings(steps=400, distill_steps=300, width=64, depth=2)


@pytest.fixture
def trainer():
    torch.manual_seed(0)
    return Trainer("policy", DEVICE)


def trajectories(recorded, tasks=("a",), **frames_used):
    """The state as it is serves as the latent, and the actions as they are as chunks."""
    layout = Layout(visual=0, state=2, action=2, context=2, chunk=4, execute=2, stride=2)
    spec = RobotSpec(fps=10, cameras={}, state_size=2, action_size=2)
    encoder = Encoder(EncoderConfig(spec=spec, layout=layout, backbone=None, keypoints=1, width=4)).to(DEVICE)
    episodes = []
    for number, each in enumerate(recorded):
        split, frames = "held_out" if number % 5 == 0 else "train", len(each["action"])
        use = EpisodeUse(
            id=str(number), role="expert", task=tasks[number % len(tasks)], split=split, frames=frames, **frames_used
        )
        state, action = (np.asarray(each[key], "f4") for key in ("state", "action"))
        episodes.append(LatentEpisode(use, state[:, None, None], action, np.ones(frames, bool)))
    return Trajectories([episode.use for episode in episodes], episodes, encoder, Room())


def left_or_right(count=40):
    return [{"state": np.zeros((20, 2)), "action": np.full((20, 2), 1 if n % 2 else -1)} for n in range(count)]


def first_actions(policy, goal):
    context, noise = torch.zeros(400, 2, 1, 2, device=DEVICE), torch.randn(400, 8, device=DEVICE)
    return policy(context, goal.expand(400, 1, 2), noise)[:, 0, 0].cpu()


def wandering(seed, slippery=False):
    """A point that moves by its action and, if `slippery`, slides at random wherever x is above 0.5."""
    rng = np.random.default_rng(seed)
    state, actions = [rng.uniform(-1, 1, 2)], rng.normal(size=(30, 2))
    for action in actions[:-1]:
        state.append(
            state[-1] + 0.05 * action + rng.normal(size=2) * (0.05 if slippery and state[-1][0] > 0.4 else 0.002)
        )
    return {"state": np.array(state), "action": actions}


def test_the_flow_map_samples_both_modes_in_one_evaluation(trainer):
    policy, _ = train_policy(trainer, trajectories(left_or_right()), POLICY, goal_per_episode=False)
    calls = []
    policy.network.register_forward_hook(lambda *_: calls.append(1))
    actions = first_actions(policy, policy.goals[0])
    assert len(calls) == 1
    assert (actions > 0.7).float().mean() > 0.3 and (actions < -0.7).float().mean() > 0.3
    assert (actions.abs() < 0.5).float().mean() < 0.15


@pytest.mark.parametrize(("tasks", "goal_per_episode"), [(("left", "right"), False), (("a",), True)])
def test_the_policy_follows_the_goal_where_goals_or_tasks_differ(trainer, tasks, goal_per_episode):
    recorded = left_or_right()
    for episode in recorded:
        episode["state"][-1] = episode["action"][-1]
    policy, _ = train_policy(trainer, trajectories(recorded, tasks), POLICY, goal_per_episode)
    for side in (-1, 1):
        assert (side * first_actions(policy, torch.full((2,), float(side), device=DEVICE)) > 0.5).float().mean() > 0.95


def test_the_world_model_is_right_near_its_data_and_in_doubt_far_from_it(trainer):
    data = trajectories([wandering(seed) for seed in range(50)])
    (split,) = splits(data.episodes)
    model = train_world_model(trainer, data, split, WorldModelSettings(steps=300, width=32))
    assert check_world_models([(model, split)], data)["held_out_relative_error"] < 0.15
    frames = data.transitions(split.unseen)
    near, far = (model.doubt(model(data.context(frames) + away, data.chunk(frames))).mean() for away in (0, 6))
    assert far > 3 * near


def test_the_uncertainty_head_finds_where_the_world_model_errs(trainer):
    data = trajectories([wandering(seed, slippery=True) for seed in range(100)])
    (split,) = splits(data.episodes)
    model = train_world_model(trainer, data, split, WorldModelSettings(steps=200, width=32))
    _, metrics = train_uncertainty(trainer, data, [(model, split)], UncertaintySettings(steps=150))
    assert metrics["held_out_auroc"] > 0.9


def test_the_value_rises_toward_the_goal_that_it_is_shown(trainer):
    targets = [(1, 1), (-1, -1)]
    data = trajectories([reaching(seed, targets[seed % 2], frames=20) for seed in range(50)], tasks=("a", "b"))
    (split,) = splits(data.episodes)
    value = train_value(trainer, data, split, ValueSettings(steps=300, width=32), goal_per_episode=False)
    checked = check_values([(value, split)], data, goal_per_episode=False)
    assert checked["held_out_rank_correlation"] > 0.9
    assert checked["held_out_turning"] < 0.5 < checked["held_out_first_component"]
    places = torch.tensor([[[0.8, 0.8]], [[-0.8, -0.8]]], device=DEVICE)
    for near, goal in enumerate(value.embed(torch.tensor(targets, device=DEVICE).float()[:, None])):
        assert value(places, goal).argmax() == near


def test_a_loss_that_turns_nan_is_an_error_that_names_the_setting(trainer):
    network = torch.nn.Linear(2, 1).to(DEVICE)
    with pytest.raises(TrainingError, match=r"NaN.*policy\.learning_rate"):
        trainer.fit(
            "policy", network, lambda: (network.weight.sum() - 9).log() + network.bias[0], Training(steps=5), 10
        )


@pytest.mark.parametrize("stages", [0, 1, 2])
def test_the_backbone_is_timms_resnet(stages):
    settings = BackboneSettings(stages=stages)
    reference = timm.create_model(f"hf-hub:{settings.weights}", pretrained=True).eval()
    pixels = torch.randint(256, (2, 96, 96, 3), generator=torch.Generator().manual_seed(0)).float()
    mean, std = (torch.tensor(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    layers = torch.nn.Sequential(*list(reference.children())[: 4 + stages], torch.nn.AdaptiveAvgPool2d(12))
    expected = layers(((pixels / 255 - mean) / std).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    assert torch.allclose(load_backbone(settings)(pixels), expected, atol=2e-3)


def test_a_view_moves_right_and_down_by_its_shift():
    pixels = torch.zeros(1, 16, 16, 3)
    pixels[0, 4, 9] = 1
    assert shifted(pixels, np.array([[[3, -2]]]))[0, 0, :, :, 0].nonzero().tolist() == [[2, 12]]


@pytest.mark.parametrize(("capabilities", "expected"), [({"avx2": True}, False), ({"amx_bf16": True}, True)])
def test_bfloat16_is_used_only_where_the_hardware_has_it(monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    trainer, network, seen = Trainer("policy", torch.device("cpu")), torch.nn.Linear(2, 1), []
    network.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    trainer.fit("policy", network, lambda: network(torch.ones(2)).float().sum(), Training(steps=1), 10)
    assert (seen[0] == torch.bfloat16) == expected


def test_the_policy_learns_neither_to_wait_nor_what_the_operator_corrected(trainer):
    """Every frame looks the same, so whatever is imitated shows in the first action."""
    actions = np.repeat([0, 1, -1, 1, 0], [10, 6, 10, 6, 10])[:, None].repeat(2, axis=1)
    recorded = [{"state": np.zeros((42, 2)), "action": actions}] * 20
    data = trajectories(recorded, moving=(10, 32), operator=[(0, 16), (26, 42)])
    policy, _ = train_policy(trainer, data, POLICY, goal_per_episode=False)
    assert (first_actions(policy, policy.goals[0]) > 0.7).float().mean() > 0.95
    assert data.chunk(torch.tensor([15], device=DEVICE), data.handover).unique().tolist() == [1]
    assert 20 in data.transitions(["0"])  # the world model learns from all of it


def test_contacts_tell_where_an_object_is_beside_the_robot_that_carries_it():
    generator = torch.Generator().manual_seed(0)
    state, lying = (2 * torch.rand(2000, 2, generator=generator) - 1 for _ in range(2))
    in_view, carried = 0.5 * state + 0.1 * state**2, torch.arange(2000)[:, None] < 600
    keypoints = torch.where(carried, in_view, lying)
    contacts = Contacts(keypoints=1, state=2)
    contacts.fit(keypoints, keypoints + 0.05 * carried, state)
    assert contacts(in_view, state).abs().max() < 0.1
    beside = contacts(in_view + torch.tensor([0.05, 0]), state)
    assert (beside[:, 0] > 0.5).all() and beside[:, 1].abs().max() < 0.1


def test_hindsight_teaches_goals_at_which_no_episode_ended(trainer):
    """Every episode goes out to one side and ends back in the middle."""
    out_and_back = np.concatenate([np.linspace(0, 1, 12), np.linspace(1, 0, 12)])[:, None] * [1, 0]
    recorded = [{"state": side * out_and_back, "action": np.full((24, 2), side)} for side in (-1, 1) * 20]
    policy, _ = train_policy(trainer, trajectories(recorded), POLICY, goal_per_episode=True)
    for side in (-1, 1):
        assert (side * first_actions(policy, torch.tensor([0.9 * side, 0], device=DEVICE)) > 0.5).float().mean() > 0.9
