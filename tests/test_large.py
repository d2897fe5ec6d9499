"""The large recipe: DINOv2's patches as the latent, read by transformers."""

import shutil
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from helpers import new_workspace, outputs, write_zarr
from toy_large import TOY, episodes, observations, toy_workspace, write_dinov2

from foresightil import Controller
from foresightil.audit.report import report
from foresightil.audit.subject import find_subject
from foresightil.bundle.finding import find_bundle
from foresightil.bundle.parts import Bundle
from foresightil.control.gate import expected_benefit, expected_error
from foresightil.control.planner import plan
from foresightil.errors import SettingsError
from foresightil.files import read_json
from foresightil.models.base import Layout
from foresightil.models.encoder import Encoder, EncoderConfig
from foresightil.models.world_model import Step, WorldModel, WorldModelConfig
from foresightil.params_file import read_settings, recipe_settings
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.recording import record_source
from foresightil.settings import BackboneSettings, PolicySettings, ValueSettings, WorldModelSettings
from foresightil.spec import RobotSpec
from foresightil.store.catalog import EpisodeUse
from foresightil.store.features import FeatureManifest, FeatureStore
from foresightil.store.latents import LatentEpisode, LatentFile
from foresightil.training.features import backbone_weights, load_backbone
from foresightil.training.loop import Trainer
from foresightil.training.policy import train_policy
from foresightil.training.splits import splits
from foresightil.training.trajectories import Trajectories
from foresightil.training.value import check_values, train_value
from foresightil.training.view_table import Room
from foresightil.training.world_model import check_world_models, train_world_model
from foresightil.workspace import Workspace

CPU = torch.device("cpu")
SIDE = 3
LAYOUT = Layout(visual=2, state=1, action=2, context=3, chunk=2, execute=1, stride=1, grid=(1, SIDE, SIDE))
SIZES = {"width": 32, "depth": 1, "batch": 32, "learning_rate": 0.006}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    workspace = toy_workspace(tmp_path_factory.mktemp("large"))
    run_pipeline(workspace, "bundle")
    return workspace


@pytest.fixture
def large_copy(large, tmp_path):
    return Workspace(shutil.copytree(large.root, tmp_path / "copy"))


@pytest.fixture
def trainer():
    torch.manual_seed(0)
    return Trainer("policy", CPU)


def lit(places):
    """Latents that show a spot in one patch, and whose state says nothing."""
    latents = np.zeros((len(places), SIDE, SIDE, LAYOUT.dim), "f4")
    latents[np.arange(len(places)), *np.transpose(places), 0] = 1
    return latents.reshape(len(places), -1, LAYOUT.dim)


def walks(move, frames):
    spec = RobotSpec(fps=10, cameras={}, state_size=1, action_size=2)
    made = []
    for number in range(60):
        rng = np.random.default_rng(number)
        places, actions = [rng.integers(SIDE, size=2)], []
        for _ in range(frames):
            actions.append(move(places[-1], rng))
            places.append((places[-1] + actions[-1]).clip(0, SIDE - 1))
        use = EpisodeUse(
            id=str(number), role="expert", task="a", split="train" if number % 5 else "held_out", frames=frames
        )
        made.append(LatentEpisode(use, lit(places[:-1])[:, None], np.array(actions, "f4"), np.ones(frames, bool)))
    encoder = Encoder(EncoderConfig(spec=spec, layout=LAYOUT, backbone=None, keypoints=1, width=4))
    return Trajectories([each.use for each in made], made, encoder, Room())


@pytest.mark.parametrize("size", [56, 224])
def test_the_backbone_is_transformers_dinov2(size):
    from transformers import Dinov2Model

    settings = recipe_settings("large").features.backbone.model_copy(update={"size": size})
    reference = Dinov2Model.from_pretrained(settings.weights, revision=settings.revision).eval()
    pixels = torch.randint(256, (1, size, size, 3), generator=torch.Generator().manual_seed(0)).float()
    standardised = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    expected = reference(standardised.permute(0, 3, 1, 2)).last_hidden_state[:, 1:]
    assert torch.allclose(load_backbone(settings)(pixels).flatten(1, 2), expected, atol=2e-3)


def test_weights_of_the_other_kind_and_a_size_between_patches_are_named(large):
    resnet = backbone_weights(BackboneSettings()).parent
    with pytest.raises(SettingsError, match=r"not a .* DINOv2"):
        load_backbone(BackboneSettings(kind="dinov2", weights=str(resnet), size=42))
    with pytest.raises(SettingsError, match="not a ResNet"):
        load_backbone(BackboneSettings(weights=large.settings.features.backbone.weights))
    with pytest.raises(SettingsError, match="multiple of 14"):
        read_settings(large.params, ["features.backbone.size=96"])


def test_its_bundle_decides_in_every_mode_and_is_audited_like_any_other(large):
    for mode in ("policy", "plan", "gated"):
        controller = Controller.from_pretrained(large.data / "bundle", mode, fraction=0.0, check_wiring=False)
        controller.reset(0, goal=observations(1)[-1])
        made = [controller.decide(each) for each in observations(77)]
        assert all(each.actions.shape == (8, 2) and np.isfinite(each.actions).all() for each in made)
        # With three frames of context, the gate has no score before the third decision.
        assert [each.planned for each in made] == [mode != "policy"] * 2 + [mode == "plan"] * 2
    audited = report(find_subject(str(large.data / "bundle")))
    assert len(audited["episodes"]) == 14 and audited["settings"]["features"]["backbone"]["kind"] == "dinov2"


@pytest.mark.parametrize("fixture", ["large", "reacher"])
def test_what_a_cuda_graph_captures_never_reads_a_value_or_leaves_its_device(fixture, request, monkeypatch):
    """On the meta device, as under capture, either would raise."""
    bundle = Bundle.load(find_bundle(request.getfixturevalue(fixture).data / "bundle", None), torch.device("meta"))
    layout, judges, components = bundle.encoder.layout, bundle.lookahead, bundle.policy.config.components
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which the meta device lacks
    size = bundle.encoder.backbone.config.size
    context, pixels, noise = (
        torch.empty(1, *shape, device="meta")
        for shape in ((layout.context, layout.tokens, layout.dim), (size, size, 3), (8, 4, components))
    )
    assert bundle.encoder.see(*[pixels] * len(bundle.encoder.heads)).shape == (1, layout.tokens * layout.visual)
    models, goals = (bundle.policy, judges, bundle.calibration.planner), (bundle.policy.goals, judges.value.goals)
    chunk, ranks = plan(*models, context, *goals, None, noise)
    assert (ranks.shape, expected_error(judges, context, chunk).shape) == ((1, 8), (1,))
    assert expected_benefit(*models, context, chunk, *goals, ranks[:, 0]).shape == (1,)


def test_a_recording_that_lost_a_picture_is_encoded_no_more_densely_than_a_demonstration(large):
    store = FeatureStore(large.store, FeatureManifest.model_validate_json((large.data / "features.json").read_bytes()))
    use = partial(EpisodeUse, id="0", role="play", task="a", split="train", frames=19)
    assert store.frames(use(seen=[(0, 8), (9, 19)])).tolist() == [0, 4, 12, 16, 18]
    assert store.frames(use(seen=[(0, 1), (9, 10), (18, 19)])).tolist() == [0, 9, 18]


def test_the_stored_latents_are_the_encoded_frames_as_the_controller_sees_them(large):
    manifest = FeatureManifest.model_validate_json((large.data / "features.json").read_bytes())
    store, stored = FeatureStore(large.store, manifest), LatentFile(large.data / "latents")
    encoder, episode = Encoder.load(large.data / "models/encoder", CPU), list(stored)[3]
    frames = np.flatnonzero(episode.observed).tolist()
    assert frames == [*range(0, 30, 4), 29] and episode.latents.shape == (len(frames), 2, 2 * 3 * 3, 8 + 2)
    images = [np.stack(list(store.episodes.pictures(episode.use, each, frames))) for each in manifest.spec.cameras]
    live = encoder([*map(torch.from_numpy, images)], torch.from_numpy(store.episodes.steps(episode.use)[0][frames]))
    assert np.allclose(episode.latents[:, 0], live, atol=0.1) and live.std() > 0.3
    assert np.array_equal(stored.frame(episode.use.id, 9), episode.latents[2, 0])
    shifts = store.get(episode.use).shifts
    assert shifts.any() and (shifts == shifts[0]).all()


def test_models_are_the_same_from_disk_and_a_warm_start_keeps_what_a_latent_means(large, large_copy):
    shutil.rmtree(large_copy.data / "models")
    run_pipeline(large_copy, "bundle", ["resources.memory_gb=1e-9"])
    assert outputs(large_copy) == outputs(large)
    add_source(large_copy, write_zarr(large_copy.root / "more.zarr", episodes(range(20, 24))), {"fps": 10})
    assert run_pipeline(large_copy, "bundle", warm=True).episodes_encoded == 4
    before, after = (Encoder.load(each.data / "models/encoder", CPU) for each in (large, large_copy))
    assert torch.equal(before.heads[1].components, after.heads[1].components)


def test_it_learns_from_rollouts_and_is_evaluated_in_the_simulator(tmp_path):
    weights = f"features.backbone.weights={write_dinov2(tmp_path / 'dinov2')}"
    brief = [
        "rollouts.episodes=2",
        "policy.flow_steps=1",
        "planner.horizon=2",
        "timing.execute=1.5",
        "timing.stride=1.5",
    ]
    workspace = new_workspace(tmp_path / "workspace", *TOY, weights, *brief, recipe="pusht-large")
    record_source(workspace, 12, "expert")
    run_pipeline(workspace)
    assert read_json(workspace.data / "reports/evaluation/metrics.json")["plan"]["planned"] == 1
    assert 'alt="predicted"' in workspace.report.read_text(encoding="utf-8")
    rollout, _ = LatentFile(workspace.data / "rollouts")
    # 15 steps became 16, which lead from one encoded frame to another.
    last = rollout.use.frames - 1
    assert np.flatnonzero(rollout.observed).tolist() == [*range(0, last, 16), last]


def test_the_policy_and_the_value_read_where_a_thing_is_from_the_patches(trainer):
    data = walks(lambda place, _: np.sign(SIDE - 1 - place), frames=3)
    policy, _ = train_policy(trainer, data, PolicySettings(steps=300, flow_steps=4, weight_decay=0.01, **SIZES), False)
    seen = torch.from_numpy(lit([(0, 2), (2, 0), (2, 2), (0, 0)]))
    actions = policy(seen[:, None].repeat(1, 3, 1, 1), seen, torch.zeros(4, 4))[:, 0]
    assert actions.round().tolist() == [[1, 0], [0, 1], [0, 0], [1, 1]]
    (split,) = splits(data.episodes)
    value = train_value(trainer, data, split, ValueSettings(steps=150, **SIZES), goal_per_episode=False)
    assert value(torch.from_numpy(lit([(0, 0), (1, 1), (2, 2)])), value.goals[0]).argsort().tolist() == [0, 1, 2]
    assert check_values([(value, split)], data, goal_per_episode=False)["held_out_rank_correlation"] > 0.5


def test_the_world_model_moves_a_thing_from_patch_to_patch(trainer):
    data = walks(lambda _, rng: np.array([0, rng.choice([-1, 1])]), frames=12)
    (split,) = splits(data.episodes)
    settings = WorldModelSettings(steps=400, members=2, unroll=2, weight_decay=0.01, **SIZES)
    model = train_world_model(trainer, data, split, settings)
    assert check_world_models([(model, split)], data)["held_out_relative_error"] < 0.3


def test_the_rollout_loss_goes_on_from_the_models_own_prediction_until_the_episode_ends():
    torch.manual_seed(0)
    model = WorldModel(WorldModelConfig(layout=LAYOUT, members=1, width=8, depth=1))
    context, chunk, yes = torch.randn(2, 3, 9, 3), torch.randn(2, 2, 2), torch.ones(2, dtype=torch.bool)
    first = model(context, chunk).latent
    second = model(torch.cat([context[:, 1:], first[:, None]], dim=1), chunk).latent
    alone = model.loss(context, [wrong := Step(chunk, first + 1, yes)]).item()
    assert model.loss(context, [wrong, Step(chunk, second, yes)]).item() == pytest.approx(alone / 2)
    assert model.loss(context, [wrong, Step(chunk, second + 1, yes)]).item() == pytest.approx(alone)
    assert model.loss(context, [wrong, Step(chunk, second + 1, ~yes)]).item() == pytest.approx(alone / 2)
