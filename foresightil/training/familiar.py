"""Sample the demonstrations' views and states, for the check of a live robot against them."""

import torch
from torch import Tensor

from foresightil.models.encoder import Encoder
from foresightil.models.familiar import SAMPLES, Looks
from foresightil.store.episodes import EpisodeStore
from foresightil.training.trajectories import Timeline

PER_EPISODE = 3


def fit_familiar(encoder: Encoder, store: EpisodeStore, timeline: Timeline, state: Tensor) -> None:
    """A third of the samples are starts, which is when a robot is checked."""
    firsts = timeline.first.unique()
    # Episodes are in id order, which is a random one.
    episodes = torch.arange(SAMPLES) // PER_EPISODE % len(firsts)
    progress = torch.arange(SAMPLES) * 0.618 % 1 * (torch.arange(SAMPLES) % PER_EPISODE > 0)
    episodes, order = episodes.sort(stable=True)
    offsets = (progress[order] * (timeline.last[firsts] - firsts)[episodes]).long()
    looks = []
    for camera in encoder.config.spec.cameras:
        pixels = [
            encoder.backbone.resize(torch.from_numpy(picture)[None])
            for number in episodes.unique().tolist()
            for picture in store.pictures(timeline.episodes[number], camera, offsets[episodes == number].tolist())
        ]
        looks.append(Looks.of(torch.cat(pixels)))
    encoder.familiar.fit(state, state[firsts[episodes] + offsets], looks, episodes)
