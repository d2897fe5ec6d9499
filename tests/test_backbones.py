"""The diffusion policy and VQ-BeT, behind the flow policy's interface."""

import copy
import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, DDPMScheduler
from helpers import REPOSITORY, decisions, run_in_process
from safetensors.torch import load_file
from test_large import SIDE, SIZES, lit, walks
from test_learning import left_or_right, trajectories

from foresightil.errors import TrainingError
from foresightil.files import CONFIG, WEIGHTS
from foresightil.models.diffusion import denoised, denoising_loss, reverse_steps, signal_shares
from foresightil.models.policy import Policy
from foresightil.models.vqbet import gumbel
from foresightil.params_file import assign, recipe_settings
from foresightil.pipeline.driver import run_pipeline
from foresightil.settings import NOISE_LEVELS, PolicySettings
from foresightil.training.checkpoints import Checkpoints
from foresightil.training.loop import TRAINED, Trainer
from foresightil.training.optimiser import Soap
from foresightil.training.policy import train_policy

CPU = torch.device("cpu")
KINDS = ("diffusion", "vqbet")
SAMPLED = [("diffusion", "ddim"), ("diffusion", "ddpm"), ("vqbet", "ddim")]
SMALL = {"steps": 300, "width": 32, "depth": 1, "batch": 128, "codes": 4, "quantiser_steps": 60}
BRIEF = SMALL | {"steps": 12, "quantiser_steps": 12}
SCHEDULE = {
    "num_train_timesteps": NOISE_LEVELS,
    "beta_schedule": "squaredcos_cap_v2",
    "prediction_type": "v_prediction",
    "timestep_spacing": "trailing",
    "clip_sample": False,
}


def trained(data, settings, *arguments, trainer=None):
    torch.manual_seed(0)
    trainer = trainer or Trainer("policy", data.device)
    return train_policy(trainer, data, PolicySettings(**settings), False, *arguments)[0].cpu()


@cache
def mostly_right(kind):
    """Of its demonstrations, three in four go right."""
    recorded = left_or_right()
    for episode in recorded[::4]:
        episode["action"] *= -1
    return trained(trajectories(recorded), SMALL | {"kind": kind, "steps": 600})


def with_sampler(policy, sampler):
    policy = copy.deepcopy(policy)
    policy.config = policy.config.model_copy(update={"sampler": sampler, "sampler_steps": 25})
    return policy


def first_actions(policy, temperature=1.0, goal=0.0):
    noise = torch.randn(1000, policy.noise_size, generator=torch.Generator().manual_seed(0))
    return policy(torch.zeros(1000, 2, 1, 2), torch.full((1000, 1, 2), goal), temperature * noise)[:, 0, 0]


def same_weights(one, other):
    return all(torch.equal(value, other.state_dict()[key]) for key, value in one.state_dict().items())


@pytest.mark.parametrize(
    ("sampler", "reference", "steps"),
    [
        ("ddpm", DDPMScheduler, NOISE_LEVELS),
        ("ddpm", DDPMScheduler, 7),
        ("ddim", DDIMScheduler, 10),
        ("ddim", DDIMScheduler, 1),
    ],
)
def test_the_samplers_are_those_of_diffusers(sampler, reference, steps):
    def denoiser(code, time):
        return (code.roll(1, dims=1) + 3 * time).sin()

    scheduler = reference(**SCHEDULE)
    scheduler.set_timesteps(steps)
    stream = torch.Generator().manual_seed(0)
    noises = [torch.randn(5, 6, generator=stream) for _ in range(steps if sampler == "ddpm" else 1)]
    expected = torch.randn(5, 6, generator=stream.manual_seed(0))
    for timestep in scheduler.timesteps:
        predicted = denoiser(expected, 1 - (timestep + 1) / NOISE_LEVELS)
        expected = scheduler.step(predicted, timestep, expected, generator=stream).prev_sample
    found = denoised(denoiser, torch.cat(noises, dim=1), reverse_steps(sampler, steps))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_diffusion_is_trained_on_the_schedule_and_the_target_of_diffusers():
    scheduler, clean = DDPMScheduler(**SCHEDULE), torch.randn(2000, 3)
    torch.testing.assert_close(torch.tensor(signal_shares()[1:]), scheduler.alphas_cumprod)

    def knowing(noisy, time):
        timesteps = (NOISE_LEVELS * (1 - time[:, 0])).round().long() - 1
        assert set(timesteps.tolist()) == set(range(NOISE_LEVELS))
        nothing, one = torch.zeros_like(clean), torch.ones_like(clean)
        noise = (noisy - scheduler.add_noise(clean, nothing, timesteps)) / scheduler.add_noise(nothing, one, timesteps)
        return scheduler.get_velocity(clean, noise, timesteps)

    torch.manual_seed(0)
    assert denoising_loss(knowing, clean) < 1e-8


def test_codes_are_drawn_from_their_softmax_and_less_noise_favours_the_likeliest():
    shares = torch.tensor([0.05, 0.6, 0.25, 0.1])
    noise = torch.randn(100_000, 4, generator=torch.Generator().manual_seed(0))
    drawn = [(shares.log() + gumbel(each * noise)).argmax(1).bincount(minlength=4) / len(noise) for each in (1, 0.5, 0)]
    torch.testing.assert_close(drawn[0], shares, atol=0.005, rtol=0)
    assert drawn[0][1] + 0.1 < drawn[1][1] < drawn[2][1] == 1
    assert (gumbel(torch.linspace(-4, 12, 100)).diff() > 0).all()  # the highest temperature doubles the noise


@pytest.mark.parametrize(("kind", "sampler"), SAMPLED)
def test_both_modes_are_sampled_and_without_noise_the_commoner(kind, sampler):
    policy = with_sampler(mostly_right(kind), sampler)
    actions = first_actions(policy)
    assert 0.55 < (actions > 0.7).float().mean() < 0.85 and 0.15 < (actions < -0.7).float().mean() < 0.45
    assert (actions.abs() < 0.5).float().mean() < 0.05
    assert (first_actions(policy, temperature=0) > 0.7).all()


@pytest.mark.parametrize(("kind", "sampler"), SAMPLED)
def test_a_stored_policy_is_a_function_of_its_noise_that_a_cuda_graph_can_record(kind, sampler, tmp_path):
    (policy := with_sampler(mostly_right(kind), sampler)).save(tmp_path)
    loaded, stream = Policy.load(tmp_path, CPU), torch.get_rng_state()
    assert torch.equal(first_actions(loaded), first_actions(policy))
    assert torch.equal(torch.get_rng_state(), stream)
    # These tensors have no values, so reading one raises, as does mixing in a tensor from the CPU.
    inputs = (torch.empty(3, *shape, device="meta") for shape in [(2, 1, 2), (1, 2), (loaded.noise_size,)])
    assert loaded.to("meta")(*inputs).shape == (3, 4, 2)


def test_the_sampler_changes_no_weight():
    data, settings = trajectories(left_or_right()), BRIEF | {"kind": "diffusion"}
    assert same_weights(trained(data, settings), trained(data, settings | {"sampler": "ddpm", "sampler_steps": 50}))


def test_a_config_from_before_there_were_kinds_is_a_flow(tmp_path):
    (policy := trained(trajectories(left_or_right()), BRIEF | {"distill_steps": 2})).save(tmp_path)
    config = json.loads((tmp_path / CONFIG).read_text())
    for key in ("kind", "sampler", "sampler_steps", "codes"):
        del config[key]
    loaded = Policy.from_bytes(json.dumps(config).encode(), (tmp_path / WEIGHTS).read_bytes(), CPU)
    assert torch.equal(first_actions(loaded), first_actions(policy))


@pytest.mark.parametrize("kind", KINDS)
def test_a_policy_of_two_tasks_follows_the_goal_and_a_specialist_knows_only_its_own(kind):
    recorded = left_or_right()
    for episode in recorded:
        episode["state"][-1] = episode["action"][-1]
    data, settings = trajectories(recorded, ("left", "right")), SMALL | {"kind": kind}
    both = trained(data, settings)
    for side in (-1.0, 1.0):
        assert (side * first_actions(both, 0.6, goal=side) > 0.5).float().mean() > 0.95
    specialist = trained(data, settings | {"steps": 100}, ["right"])
    assert specialist.config.tasks == ("right",) and not specialist.config.goal_conditioned
    assert torch.equal(specialist.goals, both.goals[1:])
    assert (first_actions(specialist, 0.6, goal=-1.0) > 0.5).float().mean() > 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_a_policy_reads_where_a_thing_is_from_patches(kind):
    data = walks(lambda place, _: np.sign(SIDE - 1 - place), frames=1)
    policy = trained(data, SMALL | SIZES | {"kind": kind, "weight_decay": 0.01})
    seen = torch.from_numpy(lit([(0, 2), (2, 0), (2, 2), (0, 0)]))
    actions = policy(seen[:, None].repeat(1, 3, 1, 1), seen, torch.zeros(4, policy.noise_size))[:, 0]
    assert actions.round().tolist() == [[1, 0], [0, 1], [0, 0], [1, 1]]


def varied():
    rng = np.random.default_rng(0)
    return trajectories([{"state": rng.normal(size=(20, 2)), "action": rng.normal(size=(20, 2))} for _ in range(10)])


@pytest.mark.parametrize(("kind", "stops"), [("diffusion", (5,)), ("vqbet", (5, 18))])
def test_a_stopped_training_goes_on_to_the_same_weights(kind, stops, tmp_path, monkeypatch):
    data, settings, steps, step = varied(), BRIEF | {"kind": kind}, [], Soap.step
    clean = trained(data, settings)

    def interrupted(self, learning_rate):
        steps.append(learning_rate)
        if len(steps) in stops:
            raise KeyboardInterrupt
        step(self, learning_rate)

    def resumed():
        checkpoints = Checkpoints(tmp_path, "policy", lambda: "key", seconds=0)
        return trained(data, settings, trainer=Trainer("policy", data.device, checkpoints=checkpoints))

    monkeypatch.setattr(Soap, "step", interrupted)
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            resumed()
    assert same_weights(resumed(), clean)
    assert len(steps) == (BRIEF["steps"] + 1) * len(stops)


def test_a_warm_start_keeps_what_each_code_means(tmp_path):
    data, settings = varied(), BRIEF | {"kind": "vqbet", "quantiser_steps": 100}
    before = trained(data, settings, trainer=(first := Trainer("policy", data.device))).network.centres.flatten(0, 1)
    first.save_trained(tmp_path)
    torch.manual_seed(1)
    warm, _ = train_policy(Trainer("policy", data.device, parent=tmp_path), data, PolicySettings(**settings), False)
    nearest = torch.cdist(warm.network.centres.flatten(0, 1).cpu(), before).argmin(1)
    assert nearest.tolist() == list(range(len(before)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_bundle_of_each_kind_plans_without_the_libraries_that_trained_it(kind, reacher, reacher_copy):
    assign(reacher_copy.params, [f"policy.kind={kind}", "policy.sampler=ddpm", "policy.quantiser_steps=20"])
    with pytest.raises(TrainingError, match=r"other policy\.kind\. Run without --warm"):
        run_pipeline(reacher_copy, "bundle", warm=True)
    run_in_process(reacher_copy)
    networks = {key.split("/")[0] for key in load_file(reacher_copy.data / "models/policy" / TRAINED)}
    assert networks == {"diffusion": {"policy"}, "vqbet": {"policy", "quantiser"}}[kind]
    bundle = reacher_copy.data / "bundle"
    assert decisions(bundle) != decisions(reacher.data / "bundle")
    script = """
import sys
import numpy as np
from foresightil import Controller

controller = Controller.from_pretrained(sys.argv[1], "plan")
controller.reset(seed=0)
seen = {"observation.image": np.zeros((32, 32, 3), "u1"), "observation.state": np.zeros(2)}
print(controller.bundle.policy.config.kind, controller.decide(seen).planned, {"lerobot", "diffusers"} & {*sys.modules})
"""
    done = subprocess.run([sys.executable, "-c", script, bundle], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.stdout.split() == [kind, "True", "set()"], done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_a_push_t_recipe(kind):
    settings = recipe_settings(f"pusht-{kind}")
    assert (settings.policy.kind, settings.source) == (kind, recipe_settings("pusht").source)
