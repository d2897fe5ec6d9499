"""The decoder: people must see the objects move, and nothing else may need it."""

import pytest
import torch
from helpers import REPOSITORY

from foresightil.models.base import Layout
from foresightil.pipeline.graph import leading_to, read_graph
from foresightil.settings import DecoderSettings
from foresightil.training.decoder import Frames, relative_error, train_decoder
from foresightil.training.loop import Trainer
from foresightil.workspace import Workspace

SIDE, GRID = 24, 4
TIMING = {"state": 0, "action": 1, "context": 1, "chunk": 1, "execute": 1, "stride": 1}


def scenes(count, patches):
    """A small red square on a table that fades from left to right. A second camera sees it with x and y swapped."""
    corners = torch.randint(SIDE - 4, (count, 2))
    covered = torch.zeros(count, SIDE, SIDE, dtype=torch.bool)
    for mask, (y, x) in zip(covered, corners, strict=True):
        mask[y : y + 4, x : x + 4] = True
    covered = torch.stack([covered, covered.mT], dim=1)
    table = torch.linspace(60, 200, SIDE)[:, None].expand(SIDE, SIDE, 3)
    pictures = torch.where(covered[..., None], torch.tensor([255.0, 0, 0]), table).byte()
    cells = covered.float().view(count, 2, GRID, SIDE // GRID, GRID, -1).transpose(3, 4).flatten(1, 3).flatten(2)
    return Frames(cells if patches else (corners[:, None] / 10 - 1), pictures), covered


@pytest.mark.parametrize("patches", [False, True])
def test_it_draws_a_small_object_where_it_is_for_each_camera(patches):
    torch.manual_seed(0)
    layout = Layout(visual=36, grid=(2, GRID, GRID), **TIMING) if patches else Layout(visual=2, **TIMING)
    settings = DecoderSettings(steps=300, batch=16, width=48, blobs=8)
    model = train_decoder(Trainer("decoder", torch.device("cpu")), scenes(100, patches)[0], layout, settings)
    unseen, covered = scenes(40, patches)
    drawn = model.draw(unseen.latents).float()
    red = drawn[..., 0] - drawn[..., 1] > 128
    assert (red & covered).sum() / (red | covered).sum() > 0.7
    assert relative_error(model, unseen) < 0.3


def test_neither_the_bundle_nor_its_evaluation_waits_for_it():
    graph = read_graph(Workspace(REPOSITORY))
    assert "decoder" not in leading_to(graph, "evaluate")
    assert leading_to(graph, "report") == list(graph)
