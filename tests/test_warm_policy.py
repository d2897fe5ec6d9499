"""A policy's weights mean something only with the components that they were learned on."""

import torch
from test_learning import trajectories, wandering

from foresightil.settings import PolicySettings
from foresightil.training.loop import Trainer
from foresightil.training.policy import train_policy


def test_a_warm_start_keeps_its_parents_components_although_the_episodes_are_others(tmp_path):
    def trained(seeds, parent=None):
        data = trajectories([wandering(seed) for seed in seeds])
        trainer = Trainer("policy", data.device, parent=parent)
        settings = PolicySettings(steps=4, distill_steps=4, width=16, components=3)
        return trainer, train_policy(trainer, data, settings, False)[0]

    trainer, parent = trained(range(10))
    trainer.save_trained(tmp_path)
    (_, warm), (_, cold) = trained(range(10, 20), tmp_path), trained(range(10, 20))
    assert torch.equal(warm.to_code, parent.to_code) and torch.equal(warm.to_chunk, parent.to_chunk)
    assert not torch.allclose(cold.to_code, parent.to_code, atol=0.01)
